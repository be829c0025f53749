"""The files that a script leaves, in a form that two runs can be compared in."""

import bz2
import gzip
import io
import lzma
import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
}
ZIP_UTF8 = 0x800
DAMAGED = (EOFError, OSError, ValueError, lzma.LZMAError, zlib.error)
# The time in the header of a unified or context diff.
DIFF_TIME = re.compile(rb"(?m)^((?:---|\+\+\+|\*\*\*) .*\t).*\d\d:\d\d:\d\d.*$")


@dataclass(frozen=True)
class Entry:
    # The kind and mode as `ls -l` shows them, and any earlier name of the same file.
    summary: str
    content: bytes


def tar_members(data: bytes) -> list[bytes]:
    members = []
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in archive:
            # Which name of a hard link holds the bytes depends on the order of the directory.
            file = archive.extractfile(member) if member.isfile() or member.islnk() else None
            content = file.read() if file else member.type + os.fsencode(member.linkname)
            members.append(os.fsencode(f"{member.name} {member.mode:o}\n") + content)
    return members


def zip_members(data: bytes) -> list[bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return [
            member.filename.encode("utf-8" if member.flag_bits & ZIP_UTF8 else "cp437")
            + b" %o\n" % (member.external_attr >> 16)
            + archive.read(member)
            for member in archive.infolist()
        ]


def meaning(data: bytes) -> bytes:
    """Leaves out what two right answers differ in: times, compressed bytes, members' order."""
    try:
        for magic, decompress in DECOMPRESSORS.items():
            if data.startswith(magic):
                return magic + b"\n" + meaning(decompress(data))
        if data[257:262] == b"ustar":
            return b"\n".join([b"tar", *sorted(tar_members(data))])
        if data.startswith(b"PK\3\4"):
            return b"\n".join([b"zip", *sorted(zip_members(data))])
    except (*DAMAGED, KeyError, tarfile.TarError, zipfile.BadZipFile):
        return b"a damaged archive"
    return DIFF_TIME.sub(rb"\1", data)


def read_tree(root: Path) -> dict[str, Entry]:
    """Entries by `./PATH`. Opens up the modes that would keep it from reading them."""
    entries: dict[str, Entry] = {}
    # The script's directory is `/case` in the sandbox, and lies below this on the host.
    outside = os.fsencode(root.parent)
    first_names: dict[int, tuple[str, int]] = {}

    def visit(path: Path, name: str) -> None:
        status = path.lstat()
        first, mode = first_names.setdefault(status.st_ino, (name, status.st_mode))
        summary = stat.filemode(mode) + ("" if first == name else f", the same file as {first}")
        content = b""
        if stat.S_ISLNK(mode):
            content = os.fsencode(os.readlink(path))
        elif stat.S_ISREG(mode):
            path.chmod(0o600)
            content = meaning(path.read_bytes())
        # A repository's own files hold inode numbers and times. Scripts ask git about them.
        elif stat.S_ISDIR(mode) and path.name != ".git":
            path.chmod(0o700)
            for child in sorted(set(os.listdir(path)) - {"__pycache__"}):
                visit(path / child, f"{name}/{child}")
        entries[name] = Entry(summary, content.replace(outside, b""))

    if root.exists():
        visit(root, ".")
    return entries

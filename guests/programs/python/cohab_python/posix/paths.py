"""Paths and metadata as libraries expect them. WASI has no owners."""

import errno
import os
import posix
from stat import S_ISLNK
from typing import Any

from cohab_python.patching import add_builtins, replace_builtins
from cohab_python.posix import modes


def stat(path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> os.stat_result:
    if isinstance(path, int):
        return modes.fstat(path)
    status = posix.lstat(path, dir_fd=dir_fd)
    if follow_symlinks and S_ISLNK(status.st_mode):
        status = posix.stat(path, dir_fd=dir_fd)
        # The C library gave the link's own inode number, so `samefile` would be wrong, and
        # `shutil.copy` would empty a file that it copies onto a link to itself.
        if dir_fd is None:
            status = posix.stat(os.path.realpath(path))
    return modes.complete(status, path, dir_fd)


def lstat(path: Any, *, dir_fd: int | None = None) -> os.stat_result:
    return modes.complete(posix.lstat(path, dir_fd=dir_fd), path, dir_fd)


def chown(path: Any, uid: int, gid: int, **options: object) -> None:
    if uid not in (-1, 0) or gid not in (-1, 0):
        raise PermissionError(errno.EPERM, "WASI has no owners", path)


def _is_real(path: Any) -> bool:
    """Whether `path` is already canonical, as most runs' first directory is. Avoids `realpath`."""
    if not isinstance(path, str) or not path.startswith("/"):
        return False
    while path:
        parent, _, name = path.rpartition("/")
        if name in ("", ".", "..") or _is_link(path):
            return False
        path = parent
    return True


def _is_link(path: str) -> bool:
    try:
        return S_ISLNK(posix.lstat(path).st_mode)
    except FileNotFoundError:
        # `/dev` has entries, though it does not exist.
        return False


def chdir(path: Any) -> None:
    """The C library only joins the names, so `getcwd` would keep links and `..`."""
    if not _is_real(path):
        posix.stat(path)
        path = os.path.realpath(path)
    posix.chdir(path)


def open(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
    if not flags & os.O_ACCMODE:
        # Programs leave out O_RDONLY, since it is 0 everywhere except on WASI.
        flags |= os.O_RDONLY
    if not flags & os.O_CREAT:
        return posix.open(path, flags, dir_fd=dir_fd)
    with modes.creating(mode) as due:
        # A umask cannot add the execute bits.
        lacks_bits = due & ~0o666 and not modes.access(path, os.F_OK, dir_fd=dir_fd)
        fd = posix.open(path, flags, dir_fd=dir_fd)
    if lacks_bits:
        modes.fchmod(fd, due)
    return fd


def install() -> None:
    replace_builtins(os, stat=stat, lstat=lstat, chdir=chdir, open=open)
    add_builtins(os, chown=chown, lchown=chown)
    for supporters in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        supporters.update([getattr(os, function.__name__) for function in supporters])

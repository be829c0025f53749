"""Permission bits, which the C library leaves out and the host keeps."""

import errno
import os
import posix
from collections.abc import Iterator
from contextlib import contextmanager
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISSOCK
from typing import Any

from componentize_py_types import Err
from wit_world.imports import modes

from cohab_python.patching import add_builtins, replace, replace_builtins
from cohab_python.posix import descriptors
from cohab_python.posix.channels import File, os_error

# The modes that Linux reports.
_PIPE, _SOCKET = 0o600, 0o777
_entry_status = os.DirEntry.stat


def _locate(path: Any, dir_fd: int | None) -> tuple[int | None, str]:
    """The host's name for a path that the C library has already accepted."""
    text = os.fsdecode(path)
    if text.startswith("/"):
        return None, text
    if dir_fd is not None:
        return posix.fstat(dir_fd).st_ino, text
    return None, f"{posix.getcwd()}/{text}"


def _adding(bits: int, status: os.stat_result) -> os.stat_result:
    reduced: Any = status.__reduce__()
    (kind, *fields), named_fields = reduced[1]
    return os.stat_result((kind | bits, *fields), named_fields)


def complete(status: os.stat_result, path: Any, dir_fd: int | None = None) -> os.stat_result:
    """Adds the permission bits to what the C library says of `path`."""
    try:
        return _adding(modes.get(*_locate(path, dir_fd), not S_ISLNK(status.st_mode)), status)
    except Err as error:
        raise os_error(error.value, os.fspath(path)) from None


def _is_pipe(fd: int) -> bool:
    return descriptors.is_ours(fd) and not isinstance(descriptors.channel(fd), File)


def _open_status(fd: int) -> os.stat_result:
    return descriptors.channel(fd).status() if descriptors.is_ours(fd) else posix.fstat(fd)


def fstat(fd: int) -> os.stat_result:
    status = _open_status(fd)
    if _is_pipe(fd) or S_ISSOCK(status.st_mode):
        return _adding(_PIPE if _is_pipe(fd) else _SOCKET, status)
    try:
        return _adding(modes.get(status.st_ino, "", True), status)
    except Err as error:
        raise os_error(error.value) from None


def _stat_entry(entry: os.DirEntry[Any], *, follow_symlinks: bool = True) -> os.stat_result:
    status = _entry_status(entry, follow_symlinks=follow_symlinks)
    try:
        return complete(status, entry.path)
    except FileNotFoundError:
        # An entry keeps its status after its file is removed.
        return status


def fchmod(fd: int, mode: int) -> None:
    if _is_pipe(fd):
        raise os_error(errno.EINVAL)
    try:
        modes.set(_open_status(fd).st_ino, "", S_IMODE(mode))
    except Err as error:
        raise os_error(error.value) from None


def chmod(path: Any, mode: int, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> None:
    if isinstance(path, int):
        fchmod(path, mode)
    elif S_ISLNK(posix.stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks).st_mode):
        raise NotImplementedError("chmod: a link has no mode of its own")
    else:
        try:
            modes.set(*_locate(path, dir_fd), mode & 0o7777)
        except Err as error:
            raise os_error(error.value, os.fspath(path)) from None


def access(
    path: Any,
    mode: int,
    *,
    dir_fd: int | None = None,
    effective_ids: bool = False,
    follow_symlinks: bool = True,
) -> bool:
    """Checks as for root: only a read-only mount, or a file with no execute bit, is refused."""
    try:
        kind = posix.stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks).st_mode
        if S_ISLNK(kind):
            return True
        if mode & os.W_OK and not modes.is_writable(*_locate(path, dir_fd)):
            return False
        if mode & os.X_OK and not S_ISDIR(kind):
            return bool(modes.get(*_locate(path, dir_fd), True) & 0o111)
    except (OSError, Err):
        return False
    return True


def umask(mask: int, /) -> int:
    previous = modes.umask()
    modes.set_umask(mask & 0o777)
    return previous


@contextmanager
def masked(mask: int) -> Iterator[None]:
    previous = umask(mask)
    try:
        yield
    finally:
        modes.set_umask(previous)


@contextmanager
def creating(mode: int) -> Iterator[int]:
    """Limits what the block creates to `mode`. Yields `mode` with the umask applied."""
    due = mode & ~modes.umask() & 0o1777
    with masked(~due):
        yield due


def mkdir(path: Any, mode: int = 0o777, *, dir_fd: int | None = None) -> None:
    with creating(mode) as due:
        posix.mkdir(path, dir_fd=dir_fd)
    if due & ~0o777:
        chmod(path, due, dir_fd=dir_fd)


def install() -> None:
    replace_builtins(os, access=access, chmod=chmod, fstat=fstat, mkdir=mkdir)
    add_builtins(os, fchmod=fchmod, umask=umask)
    replace(os.DirEntry, stat=_stat_entry)
    os.supports_fd.add(os.chmod)
    os.supports_dir_fd.add(os.chmod)

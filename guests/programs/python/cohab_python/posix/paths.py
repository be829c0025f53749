"""Paths and metadata as libraries expect them. WASI has no permissions and no owners."""

import errno
import os
import posix
from stat import S_ISDIR, S_ISLNK
from typing import Any

from cohab_python.patching import replace_builtins
from cohab_python.posix import descriptors


def _with_permissions(status: os.stat_result) -> os.stat_result:
    """Otherwise `tarfile` and `zipfile` would record files that nobody can read."""
    reduced: Any = status.__reduce__()
    (mode, *fields), named_fields = reduced[1]
    return os.stat_result((mode | (0o755 if S_ISDIR(mode) else 0o644), *fields), named_fields)


def fstat(fd: int) -> os.stat_result:
    if descriptors.is_ours(fd):
        return _with_permissions(descriptors.channel(fd).status())
    return _with_permissions(posix.fstat(fd))


def stat(path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> os.stat_result:
    if isinstance(path, int):
        return fstat(path)
    status = posix.lstat(path, dir_fd=dir_fd)
    if follow_symlinks and S_ISLNK(status.st_mode):
        status = posix.stat(path, dir_fd=dir_fd)
        # The C library gave the link's own inode number, so `samefile` would be wrong, and
        # `shutil.copy` would empty a file that it copies onto a link to itself.
        if dir_fd is None:
            status = posix.stat(os.path.realpath(path))
    return _with_permissions(status)


def lstat(path: Any, *, dir_fd: int | None = None) -> os.stat_result:
    return _with_permissions(posix.lstat(path, dir_fd=dir_fd))


def chown(path: Any, uid: int, gid: int, **options: object) -> None:
    if uid not in (-1, 0) or gid not in (-1, 0):
        raise PermissionError(errno.EPERM, "WASI has no owners", path)


def chdir(path: Any) -> None:
    """The C library only joins the names, so `getcwd` would keep links and `..`."""
    posix.stat(path)
    posix.chdir(os.path.realpath(path))


def open(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
    """Programs leave `O_RDONLY` out, since it is 0 everywhere but here."""
    return posix.open(path, flags if flags & os.O_ACCMODE else flags | os.O_RDONLY, dir_fd=dir_fd)


def install() -> None:
    replace_builtins(os, stat=stat, lstat=lstat, fstat=fstat, chdir=chdir, open=open)
    replace_builtins(os, chown=chown, lchown=chown)
    for supporters in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        supporters.update([getattr(os, function.__name__) for function in supporters])

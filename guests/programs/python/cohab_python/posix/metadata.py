"""File metadata as libraries expect it. WASI has no permissions and no owners."""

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
    return os.stat_result((mode | (0o755 if S_ISDIR(mode) else 0o644), *fields), named_fields)  # type: ignore[call-arg]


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


def install() -> None:
    original = os.stat
    replace_builtins(os, stat=stat, lstat=lstat, fstat=fstat, chown=chown, lchown=chown)
    for supporters in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if original in supporters:
            supporters.add(os.stat)

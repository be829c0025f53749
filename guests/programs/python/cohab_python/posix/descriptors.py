"""A table of descriptors in front of the C library's, for stdio, pipes and duplicates."""

import errno
import io
import itertools
import os
import posix
import stat
from collections.abc import Buffer
from weakref import WeakValueDictionary

from componentize_py_types import Err
from wit_world.imports import (
    guests,
    stderr,
    stdin,
    stdout,
    terminal_stderr,
    terminal_stdin,
    terminal_stdout,
)

from cohab_python.patching import add_builtins, replace_builtins
from cohab_python.posix.channels import Channel, File, Reader, Writer, os_error, write_all
from cohab_python.resources import hold

# Far above any number that the C library gives out.
FIRST_FD = 1 << 20

table: dict[int, Channel] = {
    0: Reader(stdin.get_stdin, terminal_stdin.get_terminal_stdin).share(),
    1: Writer(stdout.get_stdout, terminal_stdout.get_terminal_stdout).share(),
    2: Writer(stderr.get_stderr, terminal_stderr.get_terminal_stderr).share(),
}
# The file object that will close each of the C library's descriptors.
owners: WeakValueDictionary[int, io.FileIO] = WeakValueDictionary()
_duplicates: dict[int, File] = {}
_numbers = itertools.count(FIRST_FD)


def is_ours(fd: int) -> bool:
    return 0 <= fd <= 2 or fd >= FIRST_FD


def channel(fd: int) -> Channel:
    """What any open descriptor refers to. A caller that keeps the channel must `share` it."""
    if is_ours(fd):
        if fd not in table:
            raise os_error(errno.EBADF)
        return table[fd]
    if fd not in _duplicates or not _duplicates[fd].is_duplicate_of(fd):
        owner = owners.get(fd)
        _duplicates[fd] = File(fd, None if owner is None or owner.closed else owner)
    return _duplicates[fd]


def register(target: Channel) -> int:
    fd = next(_numbers)
    table[fd] = target.share()
    return fd


def open_pipe() -> tuple[Reader, Writer]:
    try:
        source, sink = guests.pipe()
    except Err as error:
        raise OSError(errno.EMFILE, error.value.message()) from None
    hold(source)
    hold(sink)
    return Reader(lambda: source), Writer(lambda: sink)


def pipe() -> tuple[int, int]:
    reader, writer = open_pipe()
    return register(reader), register(writer)


def dup(fd: int, /) -> int:
    return register(channel(fd))


def dup2(fd: int, fd2: int, inheritable: bool = True) -> int:
    if not is_ours(fd2):
        raise OSError(errno.ENOTSUP, "dup2 can replace only stdio, a pipe or a duplicate")
    previous = table.get(fd2)
    table[fd2] = channel(fd).share()
    if previous:
        previous.unshare()
    return fd2


def close(fd: int) -> None:
    if is_ours(fd):
        closing = channel(fd)
        del table[fd]
        closing.unshare()
    elif (duplicate := _duplicates.pop(fd, None)) and duplicate.is_duplicate_of(fd):
        duplicate.inherit_original()
    else:
        posix.close(fd)


def read(fd: int, size: int, /) -> bytes:
    if size < 0:
        raise os_error(errno.EINVAL)
    if is_ours(fd):
        return channel(fd).read(size)
    data = posix.read(fd, size)
    if not 0 < len(data) < size or not stat.S_ISREG(posix.fstat(fd).st_mode):
        return data
    # The C library shortens large reads too, and callers would take that for the end of the file.
    whole = bytearray(data)
    while data := posix.read(fd, size - len(whole)):
        whole += data
    return bytes(whole)


def write(fd: int, data: Buffer, /) -> int:
    view = memoryview(data).cast("B")
    return channel(fd).write(view) if is_ours(fd) else write_all(fd, view)


def lseek(fd: int, position: int, whence: int, /) -> int:
    return channel(fd).seek(position, whence) if is_ours(fd) else posix.lseek(fd, position, whence)


def isatty(fd: int, /) -> bool:
    return fd in table and table[fd].is_terminal()


def get_blocking(fd: int, /) -> bool:
    return channel(fd).blocking if is_ours(fd) else posix.get_blocking(fd)


def set_blocking(fd: int, blocking: bool, /) -> None:
    if is_ours(fd):
        channel(fd).blocking = bool(blocking)
    else:
        posix.set_blocking(fd, blocking)


def install() -> None:
    add_builtins(os, dup2=dup2, pipe=pipe)
    replace_builtins(
        os,
        close=close,
        dup=dup,
        get_blocking=get_blocking,
        isatty=isatty,
        lseek=lseek,
        read=read,
        set_blocking=set_blocking,
        write=write,
    )

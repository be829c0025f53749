"""What a descriptor can refer to, beside the C library's own files and sockets."""

import errno
import io
import os
import posix
import stat
from collections.abc import Callable
from functools import cached_property

from componentize_py_types import Err
from wit_world.imports import wasi_filesystem_types as filesystem
from wit_world.imports.error import Error
from wit_world.imports.streams import InputStream, OutputStream, StreamError_Closed

from cohab_python import waiting
from cohab_python.resources import drop, hold

LARGEST_READ = 1 << 20
# The most that WASI writes and flushes in one call.
_SMALL_WRITE = 4096
_FILE_ERRORS = {
    "INSUFFICIENT_SPACE": errno.ENOSPC,
    "QUOTA": errno.EDQUOT,
    "FILE_TOO_LARGE": errno.EFBIG,
    "IS_DIRECTORY": errno.EISDIR,
}


def os_error(code: int, *filename: object) -> OSError:
    return OSError(code, os.strerror(code), *filename)


def _stream_error(error: Error) -> OSError:
    cause = filesystem.filesystem_error_code(error)
    if cause and cause.name in _FILE_ERRORS:
        return os_error(_FILE_ERRORS[cause.name])
    return OSError(errno.EIO, error.to_debug_string())


def write_all(fd: int, data: memoryview) -> int:
    """The C library writes at most 64 KiB at a time, which few callers expect of a file."""
    written = posix.write(fd, data)
    while written < len(data):
        try:
            written += posix.write(fd, data[written:])
        except BlockingIOError:
            break
    return written


class Channel:
    """Shared by a descriptor and its duplicates, and closed with the last of them."""

    def __init__(self) -> None:
        self.users = 0
        self.blocking = True

    def share(self) -> "Channel":
        self.users += 1
        return self

    def unshare(self) -> None:
        self.users -= 1
        if not self.users:
            self.close()

    def close(self) -> None:
        pass

    def read(self, size: int) -> bytes:
        raise os_error(errno.EBADF)

    def write(self, data: memoryview) -> int:
        raise os_error(errno.EBADF)

    def seek(self, offset: int, whence: int) -> int:
        raise os_error(errno.ESPIPE)

    def status(self) -> os.stat_result:
        return os.stat_result((stat.S_IFIFO, id(self), 0, 1, 0, 0, 0, 0, 0, 0))

    def is_terminal(self) -> bool:
        return False

    def source(self, *, writing: bool) -> waiting.Source | None:
        """What to wait on before reading or writing. None if the channel does not support that."""
        return None


class _StreamChannel(Channel):
    def __init__(self, terminal: Callable[[], object] | None) -> None:
        super().__init__()
        self._terminal = terminal

    def is_terminal(self) -> bool:
        return self._terminal is not None and self._terminal() is not None

    def _wait(self, stream: waiting.Source) -> None:
        if not self.blocking:
            raise os_error(errno.EAGAIN)
        waiting.wait([stream])


class Reader(_StreamChannel):
    """Takes a function, since the snapshot cannot hold the stream of stdin."""

    def __init__(
        self, open: Callable[[], InputStream], terminal: Callable[[], object] | None = None
    ) -> None:
        super().__init__(terminal)
        self._open = open

    @cached_property
    def stream(self) -> InputStream:
        return hold(self._open())

    def close(self) -> None:
        drop(self.stream)

    def read(self, size: int) -> bytes:
        try:
            while not (data := self.stream.read(min(size, LARGEST_READ))) and size:
                self._wait(self.stream)
        except Err as error:
            if isinstance(error.value, StreamError_Closed):
                return b""
            raise _stream_error(error.value.value) from None
        return data

    def source(self, *, writing: bool) -> waiting.Source | None:
        return None if writing else self.stream


class Writer(_StreamChannel):
    def __init__(
        self, open: Callable[[], OutputStream], terminal: Callable[[], object] | None = None
    ) -> None:
        super().__init__(terminal)
        self._open = open

    @cached_property
    def stream(self) -> OutputStream:
        return hold(self._open())

    def close(self) -> None:
        drop(self.stream)

    def write(self, data: memoryview) -> int:
        written = 0
        try:
            if (
                self._terminal
                and self.blocking
                and len(data) <= _SMALL_WRITE
                and not waiting.chores
            ):
                self.stream.blocking_write_and_flush(bytes(data))
                return len(data)
            while written < len(data):
                if room := self.stream.check_write():
                    chunk = bytes(data[written : written + room])
                    self.stream.write(chunk)
                    written += len(chunk)
                elif written and not self.blocking:
                    break
                else:
                    self._wait(self.stream)
            # Only stdout and stderr can have a buffer in the host.
            if self._terminal and self.blocking:
                self.stream.blocking_flush()
        except Err as error:
            if isinstance(error.value, StreamError_Closed):
                raise os_error(errno.EPIPE) from None
            raise _stream_error(error.value.value) from None
        return written

    def source(self, *, writing: bool) -> waiting.Source | None:
        return self.stream if writing else None


class File(Channel):
    """A duplicate of one of the C library's descriptors.

    That library has no `dup`, so this uses the original, which also shares the offset. If the
    original is closed first, `os.close` hands it over to this channel. A file object's `close`
    cannot be deferred, so its file is opened a second time in advance.
    """

    def __init__(self, fd: int, owner: io.FileIO | None) -> None:
        super().__init__()
        status = posix.fstat(fd)
        if stat.S_ISSOCK(status.st_mode):
            raise OSError(errno.ENOTSUP, "WASI cannot duplicate a socket")
        self._original = fd
        self._owner = owner
        self._own = _open_again(owner, status) if owner else None
        self._offset = 0
        self._is_unlinked = status.st_nlink == 0

    def inherit_original(self) -> None:
        self._own = self._original

    def is_duplicate_of(self, fd: int) -> bool:
        return self.users > 0 and fd == self._original and not (self._owner and self._owner.closed)

    @property
    def fd(self) -> int:
        if self._owner is None or not self._owner.closed:
            return self._original
        if self._own is None:
            raise OSError(errno.EBADF, "a duplicate cannot outlive a file that has no name")
        if self._owner.mode != "rb":
            posix.lseek(self._own, 0, os.SEEK_END)
        elif self._offset:
            posix.lseek(self._own, self._offset, os.SEEK_SET)
        self._original, self._owner = self._own, None
        return self._own

    def close(self) -> None:
        if self._own is not None:
            posix.close(self._own)
        self._owner = None

    def read(self, size: int) -> bytes:
        data = posix.read(self.fd, size)
        if self._owner and self._owner.seekable():
            self._offset = self._owner.tell()
        return data

    def write(self, data: memoryview) -> int:
        if self._is_unlinked and self._owner and self._owner.closed:
            # Discard the data: this is a temporary file that nobody can read any more.
            return len(data)
        return write_all(self.fd, data)

    def seek(self, offset: int, whence: int) -> int:
        return posix.lseek(self.fd, offset, whence)

    def status(self) -> os.stat_result:
        return posix.fstat(self.fd)


def _open_again(file: io.FileIO, status: os.stat_result) -> int | None:
    if isinstance(file.name, int):
        return None
    flags = os.O_RDWR if "+" in file.mode else os.O_RDONLY if "r" in file.mode else os.O_WRONLY
    try:
        if os.path.samestat(os.stat(file.name), status):
            return os.open(file.name, flags | (os.O_APPEND if "a" in file.mode else 0))
    except OSError:
        pass
    return None

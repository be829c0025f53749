"""File objects over the descriptor table: `open` and the standard streams."""

import _io
import builtins
import io
import os
import sys
from collections.abc import Buffer, Callable
from importlib import import_module
from typing import Any

from cohab_python.patching import add, replace, replace_builtins
from cohab_python.posix import descriptors, modes
from cohab_python.posix.channels import LARGEST_READ

_open: Callable[..., Any] = _io.open


class DescriptorIO(io.RawIOBase):
    """`FileIO` for a descriptor in the table. It follows `dup2`, as `FileIO` would."""

    # Read for every line, and a plain attribute is faster than the inherited property.
    closed = False

    def __init__(self, fd: int, mode: str, closefd: bool, name: object = None) -> None:
        self._fd = fd
        self.mode = mode
        self.closefd = closefd
        self.name = name or fd

    def fileno(self) -> int:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        return self._fd

    def readable(self) -> bool:
        return "r" in self.mode or "+" in self.mode

    def writable(self) -> bool:
        return "r" not in self.mode or "+" in self.mode

    def isatty(self) -> bool:
        return descriptors.isatty(self.fileno())

    def readinto(self, buffer: Buffer, /) -> int | None:
        view = memoryview(buffer).cast("B")
        try:
            data = descriptors.read(self.fileno(), len(view))
        except BlockingIOError:
            return None
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        chunks = []
        try:
            while chunk := descriptors.read(self.fileno(), LARGEST_READ):
                chunks.append(chunk)
        except BlockingIOError:
            if not chunks:
                return None  # type: ignore[return-value]
        return b"".join(chunks)

    def write(self, data: Buffer, /) -> int | None:
        try:
            return descriptors.write(self.fileno(), data)
        except BlockingIOError:
            return None

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            if self.closefd:
                descriptors.close(self._fd)


class FileIO(io.FileIO):
    """An unbuffered file whose reads and writes are not cut short."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0 or not self.readable():
            return super().read(size)
        return descriptors.read(self.fileno(), size)

    def write(self, data: Buffer, /) -> int:
        return descriptors.write(self.fileno(), data) if self.writable() else super().write(data)


def _open_descriptor(fd: int, mode: str, buffering: int, closefd: bool, **text: Any) -> Any:
    descriptors.channel(fd)
    raw = DescriptorIO(fd, mode.replace("t", "").replace("b", "") + "b", closefd)
    if buffering == 0:
        if "b" not in mode:
            raise ValueError("can't have unbuffered text I/O")
        return raw
    size = buffering if buffering > 1 else io.DEFAULT_BUFFER_SIZE
    buffer = io.BufferedReader(raw, size) if "r" in mode else io.BufferedWriter(raw, size)
    if "b" in mode:
        return buffer
    wrapper = io.TextIOWrapper(buffer, line_buffering=buffering == 1 or raw.isatty(), **text)
    add(wrapper, mode=mode)
    return wrapper


def open(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Callable[[str, int], int] | None = None,
) -> Any:
    try:
        if isinstance(file, int) and descriptors.is_ours(file):
            return _open_descriptor(
                file, mode, buffering, closefd, encoding=encoding, errors=errors, newline=newline
            )
        if buffering == 0 and "b" in mode and encoding is errors is newline is None:
            name = file if isinstance(file, int) else os.fspath(file)
            opened = raw = FileIO(name, mode, closefd, opener)
        else:
            opened = _open(file, mode, buffering, encoding, errors, newline, closefd, opener)
            raw = (opened if "b" in mode else opened.buffer).raw
    except Exception as error:
        # The traceback should end at the caller's line, as it does for a built-in.
        error.__traceback__ = None
        raise
    if closefd:
        descriptors.owners[raw.fileno()] = raw
    return opened


open.__doc__ = _open.__doc__


def set_standard_stream(fd: int, *, buffered: bool = True) -> None:
    name = ("stdin", "stdout", "stderr")[fd]
    buffer: Any = DescriptorIO(fd, "wb" if fd else "rb", closefd=False, name=f"<{name}>")
    if buffered:
        buffer = io.BufferedWriter(buffer) if fd else io.BufferedReader(buffer)
    stream = io.TextIOWrapper(
        buffer,
        encoding="utf-8",
        errors="backslashreplace" if fd == 2 else "surrogateescape",
        newline="\n",
        line_buffering=buffered and fd == 2,
        write_through=not buffered,
    )
    add(stream, mode="w" if fd else "r")
    replace(sys, **{name: stream, f"__{name}__": stream})


def _write_bytecode(path: str, data: bytes, mode: int = 0o666) -> None:
    """The import system's own version makes one raw write, which fails for a large module."""
    # A random suffix, unlike an address, differs between guests that import this module at once.
    temporary = f"{path}.{os.urandom(8).hex()}"
    try:
        with modes.creating(mode), _open(temporary, "xb") as file:
            file.write(data)
        os.replace(temporary, path)
    except OSError:
        if os.path.exists(temporary):
            os.unlink(temporary)
        raise


def _bytecode_mode(source: str) -> int:
    """The bytecode of a private module is private too."""
    try:
        return os.stat(source).st_mode | 0o200
    except OSError:
        return 0o666


def install() -> None:
    replace_builtins(io, open=open)
    replace(builtins, open=io.open)
    importer = import_module("_frozen_importlib_external")
    replace(importer, _write_atomic=_write_bytecode, _calc_mode=_bytecode_mode)
    for fd in range(3):
        set_standard_stream(fd)

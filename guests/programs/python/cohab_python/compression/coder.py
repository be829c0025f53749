"""What the two formats share. Each compressor or decompressor is a guest of its own."""

import struct
from collections.abc import Buffer, Callable
from enum import IntEnum
from typing import NoReturn

from cohab_python.posix import launching
from cohab_python.resources import drop

_HEADER = struct.Struct("<3I")
_CHUNK = 1 << 16


class Outcome(IntEnum):
    """As in `codec/src/coder.rs`."""

    UNFINISHED = 0
    ENDED = 1
    CORRUPT = 2
    WRONG_FORMAT = 3
    BAD_OPTIONS = 4
    OVER_MEMORY_LIMIT = 5
    OUT_OF_MEMORY = 6


class _Coder:
    _is_running = False

    def __init__(self, arguments: list[object], error: Callable[[Outcome], Exception]) -> None:
        self._error = error
        command = ["python3-codec", *map(str, arguments)]
        self._process, self._requests, self._replies = launching.converse(command)
        self._is_running = True
        self._outcome = Outcome.UNFINISHED
        # So that bad options raise here.
        self._step(memoryview(b""), 0)

    def _stop(self) -> None:
        if self._is_running:
            self._is_running = False
            drop(self._process)
            self._requests.close()
            self._replies.close()

    __del__ = _stop

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"cannot pickle {type(self).__name__!r} object")

    def _receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (part := self._replies.read(size - len(data))):
                raise BrokenPipeError
            data += part
        return data

    def _step(self, data: memoryview, room: int, *, finish: bool = False) -> tuple[int, bytes]:
        """How much of `data` was used, and the output."""
        if self._is_running:
            data = data[:_CHUNK]
            try:
                self._requests.write(memoryview(_HEADER.pack(finish, room, len(data)) + data))
                outcome, used, made = _HEADER.unpack(self._receive(_HEADER.size))
                self._outcome, output = Outcome(outcome), self._receive(made)
            except BrokenPipeError:
                # The codec reports every other failure, so an exit means that it ran out of memory.
                self._outcome = Outcome.OUT_OF_MEMORY
        if self._outcome != Outcome.UNFINISHED:
            self._stop()
        if self._outcome == Outcome.OUT_OF_MEMORY:
            raise MemoryError
        if self._outcome > Outcome.ENDED:
            raise self._error(self._outcome)
        return used, output


class Compressor(_Coder):
    def compress(self, data: Buffer, /) -> bytes:
        if self._outcome == Outcome.ENDED:
            raise ValueError("Compressor has been flushed")
        rest, parts = memoryview(data).cast("B"), []
        while rest:
            used, output = self._step(rest, _CHUNK)
            rest = rest[used:]
            parts.append(output)
        return b"".join(parts)

    def flush(self) -> bytes:
        if self._outcome == Outcome.ENDED:
            raise ValueError("Repeated call to flush()")
        parts = []
        while True:
            parts.append(self._step(memoryview(b""), _CHUNK, finish=True)[1])
            if not self._is_running:
                return b"".join(parts)


class Decompressor(_Coder):
    needs_input = True
    unused_data = b""
    _unread = memoryview(b"")

    @property
    def eof(self) -> bool:
        return self._outcome == Outcome.ENDED

    def decompress(self, data: Buffer, max_length: int = -1) -> bytes:
        if self.eof:
            raise EOFError("End of stream already reached")
        if data := memoryview(data).cast("B"):
            self._unread = memoryview(b"".join((self._unread, data)))
        parts = []
        while True:
            room = _CHUNK if max_length < 0 else min(max_length, _CHUNK)
            used, output = self._step(self._unread, room)
            self._unread = self._unread[used:]
            parts.append(output)
            max_length -= len(output)
            self.needs_input = not (self.eof or self._unread) and len(output) < room
            if self.eof or self.needs_input or (max_length == 0 and not (used and self._unread)):
                break
        if self.eof:
            self.unused_data = bytes(self._unread)
        return b"".join(parts)

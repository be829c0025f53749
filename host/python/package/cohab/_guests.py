"""Handles on running guests."""

from __future__ import annotations

from typing import TypeVar

from . import _cohab
from ._calls import finish, finish_read
from ._errors import InvalidError
from ._tasks import tie_to_task
from ._values import Output, to_bytes

T = TypeVar("T")


class Reader:
    """A process's stdout or stderr. Iterating gives its lines as text, as they are written."""

    def __init__(self, native: _cohab.Reader, process: _cohab.Stopper) -> None:
        self._native = native
        self._process = process

    async def read(self) -> bytes:
        """The next bytes that the process writes, or b"" at the end."""
        return await finish_read(self._native.read(), self._process)

    async def readline(self) -> str:
        """The next line with its newline, or "" at the end."""
        line = await finish_read(self._native.readline(), self._process)
        return line.decode(errors="replace")

    def __aiter__(self) -> Reader:
        return self

    async def __anext__(self) -> str:
        if line := await self.readline():
            return line
        raise StopAsyncIteration


class Writer:
    """A process's stdin."""

    def __init__(self, native: _cohab.Writer, process: _cohab.Stopper) -> None:
        self._native = native
        self._process = process

    async def write(self, data: str | bytes) -> None:
        """Waits until the pipe has taken `data`. Raises BrokenPipeError if nobody reads it."""
        await finish(self._native.write(to_bytes(data)), self._process)

    async def close(self) -> None:
        """Ends the process's input."""
        await finish(self._native.close(), self._process)


class Process:
    """A running command. Leaving its `async with` block kills it, unless it has ended."""

    def __init__(self, native: _cohab.Process, sandbox: object) -> None:
        self._native = native
        # Keep a reference, because an unreferenced sandbox starts to close.
        self._sandbox = sandbox
        self._stopper = stopper = native.stopper()
        stdin, stdout, stderr = native.take_pipes()
        self._stdin = Writer(stdin, stopper) if stdin else None
        self._stdout = Reader(stdout, stopper) if stdout else None
        self._stderr = Reader(stderr, stopper) if stderr else None
        tie_to_task(stopper)

    @property
    def name(self) -> str:
        """Its name in events."""
        return self._native.name()

    @property
    def running(self) -> bool:
        """Whether `wait` would have to wait."""
        return self._native.running()

    @property
    def stdin(self) -> Writer:
        """Its input, if it was spawned with `stdin=PIPE`."""
        return _piped(self._stdin, "stdin")

    @property
    def stdout(self) -> Reader:
        """Its output, if it was spawned with `stdout=PIPE`."""
        return _piped(self._stdout, "stdout")

    @property
    def stderr(self) -> Reader:
        """Its error output, if it was spawned with `stderr=PIPE`."""
        return _piped(self._stderr, "stderr")

    async def wait(self) -> Output:
        """Waits until it and all that it launched have ended. The output includes what was read."""
        return Output(*await finish(self._native.wait(), self._stopper))

    def resize(self, rows: int, columns: int) -> None:
        """Changes the size of its terminal. Raises InvalidError if it has none."""
        self._native.resize(*_checked_size(rows, columns))

    def kill(self) -> None:
        """Ends it, with exit code 137."""
        self._stopper.stop()

    async def __aenter__(self) -> Process:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await finish(self._native.stop())

    def __repr__(self) -> str:
        return f"<cohab.Process {self.name}>"


def terminal_size(terminal: bool | tuple[int, int]) -> tuple[int, int] | None:
    if isinstance(terminal, bool):
        return (24, 80) if terminal else None
    return _checked_size(*terminal)


def _checked_size(rows: int, columns: int) -> tuple[int, int]:
    if not (0 < rows < 65536 and 0 < columns < 65536):
        raise InvalidError(f"a terminal has 1 to 65535 rows and columns, not {rows} by {columns}")
    return rows, columns


def _piped(end: T | None, stream: str) -> T:
    if end is None:
        raise InvalidError(f"{stream} is not a pipe; spawn the process with {stream}=cohab.PIPE")
    return end


class Agent:
    """A guest that answers messages one at a time, and keeps its state between them.

    It ends when it is stopped, when its sandbox closes, or when nothing refers to it any more.
    """

    def __init__(self, native: _cohab.Agent, sandbox: object) -> None:
        self._native = native
        # Keep a reference, because an unreferenced sandbox starts to close.
        self._sandbox = sandbox
        self._stopper = native.stopper()
        tie_to_task(self._stopper)

    @property
    def name(self) -> str:
        """Its name in events."""
        return self._native.name()

    @property
    def stdout(self) -> str:
        """What it has written to stdout so far."""
        return self._native.written()[0].decode(errors="replace")

    @property
    def stderr(self) -> str:
        """What it has written to stderr so far."""
        return self._native.written()[1].decode(errors="replace")

    async def ask(self, message: str) -> str:
        """Its reply to `message`. Raises AgentError if it answers with an error.

        Cancelling withdraws a message that the agent has not started on.
        """
        return await finish(self._native.ask(message), self._stopper)

    async def stop(self) -> None:
        """Ends it now, with all that it launched."""
        await finish(self._native.stop())

    def __repr__(self) -> str:
        return f"<cohab.Agent {self.name}>"

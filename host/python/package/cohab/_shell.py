"""A shell session."""

from __future__ import annotations

from . import _cohab
from ._calls import finish
from ._tasks import tie_to_task
from ._values import Output


class Shell:
    """A shell whose directory, variables and background jobs last from one command to the next.

    It ends when it is closed, when its sandbox closes, or when nothing refers to it any more.
    """

    def __init__(self, native: _cohab.Shell, sandbox: object) -> None:
        self._native = native
        # Keep a reference, because an unreferenced sandbox starts to close.
        self._sandbox = sandbox
        self._process = native.process()
        tie_to_task(self._process.stopper())

    @property
    def name(self) -> str:
        """Its name in events."""
        return self._process.name()

    @property
    def running(self) -> bool:
        """Whether it can still run commands."""
        return self._process.running()

    async def run(self, command: str, *, timeout: float | None = None) -> Output:
        """Runs `command` with no input. A nonzero exit code is not an error.

        After `timeout` seconds, or else the shell's own timeout, this raises TimedOutError. All
        that the command started is then gone, and the shell lives on. Cancelling stops the command
        in the same way. Raises ClosedError if the shell has ended.
        """
        return Output(*await finish(self._native.run(command, timeout)))

    async def close(self) -> None:
        """Ends the shell and its jobs."""
        await finish(self._process.stop())

    async def __aenter__(self) -> Shell:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<cohab.Shell {self.name}>"

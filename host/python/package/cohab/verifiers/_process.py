"""A command that verifiers streams."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager

from verifiers.v1.runtimes import RuntimeProcess

from .._commands import as_output
from .._errors import GuestError
from .._guests import Process, Reader


class StreamedProcess(RuntimeProcess):
    def __init__(
        self, process: Process, checked: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._process = process
        self._checked = checked
        self.stdout = _chunks(process.stdout)
        self.stderr = _chunks(process.stderr)

    async def write(self, data: bytes) -> None:
        await self._process.stdin.write(data)

    async def wait(self) -> int:
        with self._checked():
            try:
                return (await self._process.wait()).exit_code
            except GuestError as error:
                return as_output(error).exit_code

    async def poll(self) -> int | None:
        return None if self._process.running else await self.wait()

    async def kill(self) -> None:
        self._process.kill()

    terminate = kill


async def _chunks(reader: Reader) -> AsyncIterator[bytes]:
    while chunk := await reader.read():
        yield chunk

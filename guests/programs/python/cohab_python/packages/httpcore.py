"""httpcore, and so httpx, over the host's HTTP: its network streams, blocking and async."""

import asyncio
import errno
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from cohab_python import waiting
from cohab_python.http.connection import Connection, Response
from cohab_python.http.exchange import WouldBlock
from cohab_python.packages import importing
from cohab_python.posix import descriptors
from cohab_python.posix.channels import Channel


class _Stream:
    def __init__(self, package: str, connection: Connection) -> None:
        self._package = package
        self._connection = connection
        self._response: Response | None = None
        self._has_ended = False

    @contextmanager
    def _errors(self, action: str) -> Iterator[None]:
        """The host connects as it sends, so a failure to connect comes from a read or write."""
        errors = sys.modules[self._package]
        try:
            yield
        except TimeoutError as error:
            raise getattr(errors, f"{action}Timeout")(error) from error
        except OSError as error:
            has_begun = self._response is not None and self._response.has_begun()
            if not has_begun and not isinstance(error, ConnectionResetError):
                action = "Connect"
            raise getattr(errors, f"{action}Error")(error) from error

    def _secure(self, context: ssl.SSLContext, server_hostname: str | None) -> Self:
        with self._errors("Connect"):
            self._connection.secure(context, server_hostname)
        return self

    def _send(self, data: bytes, timeout: float | None) -> None:
        if data:
            self._forget_response()
            self._connection.settimeout(timeout)
            self._connection.sendall(data)

    def _receive(self, size: int, timeout: float | None) -> bytes:
        self._response = self._response or self._connection.end_request()
        self._response.exchange.timeout = timeout
        data = self._response.receive(size)
        self._has_ended = not data
        return data

    def _forget_response(self) -> None:
        if self._response:
            self._response.close()
            self._response = None

    def close(self) -> None:
        self._forget_response()
        self._connection.close()

    def get_extra_info(self, info: str) -> bool | None:
        """The socket, its addresses and its TLS session are the host's."""
        return self._has_ended if info == "is_readable" else None


class Stream(_Stream):
    def start_tls(
        self, ssl_context: Any, server_hostname: str | None = None, timeout: object = None
    ) -> Self:
        return self._secure(ssl_context, server_hostname)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        with self._errors("Write"):
            self._send(buffer, timeout)

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with self._errors("Read"):
            return self._receive(max_bytes, timeout)


class _Readiness(Channel):
    """Lets the event loop wait for one of the host's resources."""

    def __init__(self, source: waiting.Source) -> None:
        super().__init__()
        self._source = source

    def source(self, *, writing: bool) -> waiting.Source:
        return self._source


async def _until_done(step: Callable[[], Any], timeout: float | None) -> Any:
    loop = asyncio.get_running_loop()
    async with asyncio.timeout(timeout):
        while True:
            try:
                return step()
            except WouldBlock as blocked:
                fd = descriptors.register(_Readiness(blocked.source))
            ready = asyncio.Event()
            loop.add_reader(fd, ready.set)
            try:
                await ready.wait()
            finally:
                loop.remove_reader(fd)
                descriptors.close(fd)


class AsyncStream(_Stream):
    async def start_tls(
        self, ssl_context: Any, server_hostname: str | None = None, timeout: object = None
    ) -> Self:
        return self._secure(ssl_context, server_hostname)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        with self._errors("Write"):
            self._send(buffer, timeout)
            await _until_done(self._connection.flush, timeout)

    async def read(self, max_bytes: int, timeout: float | None = None) -> Any:
        with self._errors("Read"):
            return await _until_done(partial(self._receive, max_bytes, timeout), timeout)

    async def aclose(self) -> None:
        self.close()


def _connect(
    stream: type[_Stream],
    package: str,
    original: object,
    backend: object,
    host: str,
    port: int,
    timeout: float | None = None,
    local_address: str | None = None,
    socket_options: object = None,
) -> _Stream:
    if local_address:
        raise OSError(errno.ENOTSUP, "the host makes the connections, and takes no local_address")
    return stream(package, Connection(host, port, timeout, blocking=stream is Stream))


async def _connect_async(*args: Any, **kwargs: Any) -> _Stream:
    return _connect(AsyncStream, *args, **kwargs)


def install() -> None:
    for package in ("httpcore", "httpcore2"):
        blocking, not_blocking = (
            partial(_connect, Stream, package),
            partial(_connect_async, package),
        )
        importing.wrap(f"{package}._backends.sync", "SyncBackend.connect_tcp", blocking)
        importing.wrap(f"{package}._backends.auto", "AutoBackend.connect_tcp", not_blocking)

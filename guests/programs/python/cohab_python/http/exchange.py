"""One request and its response, through `wasi:http`."""

import errno
import http.client
import socket
from collections.abc import Buffer, Sequence
from typing import Any

from componentize_py_types import Err
from wit_world.imports import outgoing_handler
from wit_world.imports import wasi_http_types as wasi
from wit_world.imports.streams import InputStream, StreamError_Closed

from cohab_python import loopback, waiting
from cohab_python.http import tls
from cohab_python.resources import drop, hold, release

_FAILURES = {
    "HttpRequestDenied": (errno.EACCES, "denied by the sandbox's network policy"),
    "DestinationIpProhibited": (errno.EACCES, "denied by the sandbox's network policy"),
    "DestinationUnavailable": (errno.EHOSTUNREACH, "the server is unreachable"),
    "DestinationIpUnroutable": (errno.EHOSTUNREACH, "the server is unreachable"),
    "ConnectionRefused": (errno.ECONNREFUSED, "Connection refused"),
    "ConnectionTerminated": (errno.ECONNRESET, "the connection was dropped"),
    "ConnectionTimeout": (errno.ETIMEDOUT, "timed out"),
    "ConnectionReadTimeout": (errno.ETIMEDOUT, "timed out"),
    "ConnectionWriteTimeout": (errno.ETIMEDOUT, "timed out"),
    "HttpResponseTimeout": (errno.ETIMEDOUT, "timed out"),
    "ConnectionLimitReached": (errno.EMFILE, "the sandbox's limit on connections was reached"),
    "HttpResponseIncomplete": (errno.ECONNRESET, "the response was cut off"),
    "HttpProtocolError": (errno.ECONNRESET, "the server broke the HTTP protocol"),
}


def _failure(code: object, authority: str) -> OSError:
    name = type(code).__name__.removeprefix("ErrorCode_")
    if name in ("DnsError", "DnsTimeout", "DestinationNotFound"):
        return socket.gaierror(socket.EAI_NONAME, f"Name or service not known: {authority}")
    if name == "TlsCertificateError":
        advice = "a guest cannot turn the check off, and the sandbox's owner adds trust with --ca"
        message = f"the server's certificate is not trusted: {authority}; {advice}"
        return tls.SSLCertVerificationError(tls.SSL_ERROR_SSL, message)
    if name in ("TlsProtocolError", "TlsAlertReceived"):
        return tls.SSLError(tls.SSL_ERROR_SSL, f"the TLS handshake failed: {authority}")
    number, message = _FAILURES.get(name, (errno.EIO, str(getattr(code, "value", None) or name)))
    host = authority.rstrip("0123456789").removesuffix(":") if ":" in authority else authority
    return loopback.error_class(number, host)(number, f"{message}: {authority}")


def _fields(headers: Sequence[tuple[str, bytes]]) -> wasi.Fields:
    fields = wasi.Fields()
    for name, value in headers:
        try:
            fields.append(name, value)
        except Err as error:
            if isinstance(error.value, wasi.HeaderError_Forbidden):
                raise ValueError(f"only the host may set the header {name}") from None
            raise ValueError(f"Invalid header {name!r}") from None
    return fields


class WouldBlock(Exception):
    """Make the same call again once `source` is ready."""

    def __init__(self, source: waiting.Source) -> None:
        self.source = source


class Exchange:
    """Call `send` and `end_request`, then `response`, then `read`. `close` at any time.

    Without `blocking`, `flush` after each `send`, and expect `WouldBlock` in place of each wait.
    """

    def __init__(
        self,
        method: str,
        secure: bool,
        authority: str,
        path: str,
        headers: Sequence[tuple[str, bytes]],
        *,
        blocking: bool,
    ) -> None:
        self.timeout: float | None = None
        self._blocking = blocking
        self._unsent = memoryview(b"")
        self._authority = authority
        # Parents come before their children, which must be dropped first.
        self._resources: list[Any] = []
        self._incoming: InputStream | None = None

        request = wasi.OutgoingRequest(_fields(headers))
        try:
            request.set_method(wasi.Method_Other(method))
            request.set_scheme(wasi.Scheme_Https() if secure else wasi.Scheme_Http())
            request.set_authority(authority)
            request.set_path_with_query(path)
        except Err:
            raise http.client.InvalidURL(f"cannot send {method} to {authority}{path}") from None
        self._body = request.body()
        try:
            self._future = outgoing_handler.handle(request, None)
        except Err as error:
            raise _failure(error.value, authority) from None
        self._sink = self._body.write()
        self._resources += map(hold, (self._future, self._body, self._sink))

    def _wait(self, source: waiting.Source) -> None:
        if not waiting.wait([source], self.timeout if self._blocking else 0):
            raise TimeoutError("timed out") if self._blocking else WouldBlock(source)

    def send(self, data: Buffer) -> None:
        self._unsent = memoryview(data).cast("B")
        if self._blocking:
            self.flush()

    def flush(self) -> None:
        try:
            while self._unsent:
                if room := self._sink.check_write():
                    self._sink.write(bytes(self._unsent[:room]))
                    self._unsent = self._unsent[room:]
                else:
                    self._wait(self._sink)
        except Err:
            # The response tells why the server stopped reading.
            pass
        # Even an empty view would keep the caller from resizing its buffer.
        self._unsent = memoryview(b"")

    def end_request(self) -> None:
        del self._resources[1:]
        drop(self._sink)
        try:
            wasi.OutgoingBody.finish(release(self._body), None)
        except Err:
            # As in `flush`.
            return

    def response(self) -> tuple[int, list[tuple[str, bytes]]]:
        self._wait(self._future)
        outcome: Any = self._future.get()
        if isinstance(outcome.value, Err):
            raise _failure(outcome.value.value, self._authority)
        response: wasi.IncomingResponse = outcome.value.value
        with response.headers() as fields:
            headers = fields.entries()
        body = response.consume()
        self._incoming = body.stream()
        self._resources += map(hold, (response, body, self._incoming))
        return response.status(), headers

    def read(self, size: int) -> bytes:
        if self._incoming is None:
            return b""
        try:
            while not (data := self._incoming.read(size)):
                self._wait(self._incoming)
        except Err as error:
            self.close()
            if isinstance(error.value, StreamError_Closed):
                return b""
            raise _failure(wasi.http_error_code(error.value.value), self._authority) from None
        return data

    def close(self) -> None:
        self._incoming = None
        while self._resources:
            drop(self._resources.pop())

    __del__ = close

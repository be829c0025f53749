"""A stand-in for a client's socket. It speaks HTTP/1.1, and passes each request to the host."""

import errno
import functools
import http.client
import io
import socket
import ssl
from collections.abc import Buffer
from typing import Any, NoReturn

from cohab_python.http import tls
from cohab_python.http.exchange import Exchange
from cohab_python.posix import descriptors
from cohab_python.posix.channels import Channel

# These describe a connection, and the host makes the connections.
_HOP_BY_HOP = ("connection", "keep-alive", "transfer-encoding")


def refuse_proxy() -> NoReturn:
    raise OSError(errno.ENOTSUP, "the host makes the connections, and uses no guest's proxy")


@functools.cache
def _idle_descriptor() -> int:
    return descriptors.register(Channel())


class Response(io.RawIOBase):
    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self._head: io.BytesIO | None = None

    def readable(self) -> bool:
        return True

    def has_begun(self) -> bool:
        return self._head is not None

    def receive(self, size: int) -> bytes:
        if self._head is None:
            status, headers = self.exchange.response()
            lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, '')}".encode()]
            lines += [
                b"%b: %b" % (name.title().encode(), value)
                for name, value in headers
                if name.lower() not in _HOP_BY_HOP
            ]
            self._head = io.BytesIO(b"\r\n".join([*lines, b"", b""]))
        return self._head.read(size) or self.exchange.read(size)

    def readinto(self, buffer: Buffer, /) -> int:
        view = memoryview(buffer)
        data = self.receive(len(view))
        view[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self.exchange.close()
        super().close()


class Connection:
    """Relies on the client sending a request's head in one piece."""

    def __init__(self, host: str, port: int, timeout: object, *, blocking: bool = True) -> None:
        self._host = host.strip("[]")
        self._port = port
        self._secure = False
        self._blocking = blocking
        # Each client has its own marker for the default.
        is_given = timeout is None or isinstance(timeout, int | float)
        self._timeout: Any = timeout if is_given else socket.getdefaulttimeout()
        self._exchange: Exchange | None = None
        self._chunked = False
        self._unparsed = bytearray()

    def secure(self, context: ssl.SSLContext, server_hostname: str | None) -> "Connection":
        if server_hostname and server_hostname.rstrip(".") != self._host.rstrip("."):
            tls.refuse(f"the server_hostname {server_hostname} for {self._host}")
        if context.minimum_version > ssl.TLSVersion.TLSv1_2:
            tls.refuse("a minimum_version above TLS 1.2")
        if ssl.TLSVersion.SSLv3 <= context.maximum_version < ssl.TLSVersion.TLSv1_3:
            tls.refuse("a maximum_version below TLS 1.3")
        self._secure = True
        return self

    def getpeercert(self, binary_form: bool = False) -> dict[str, object]:
        """A certificate with only the server's name, which the host checks before it sends."""
        if binary_form:
            tls.refuse("reading the server's certificate")
        is_address = ":" in self._host or self._host.replace(".", "").isdigit()
        return {"subjectAltName": (("IP Address" if is_address else "DNS", self._host),)}

    def get_unverified_chain(self) -> list[bytes]:
        return []

    def version(self) -> None:
        """None, as for any socket before its handshake."""

    def selected_alpn_protocol(self) -> str:
        return "http/1.1"

    def fileno(self) -> int:
        """An idle descriptor. Pools poll it to detect a hang-up, which only the host can see."""
        return _idle_descriptor()

    def settimeout(self, timeout: float | None) -> None:
        self._timeout = timeout

    def sendall(self, data: Buffer) -> None:
        if self._exchange is None:
            head, _, data = bytes(data).partition(b"\r\n\r\n")
            self._exchange = self._begin(head)
        self._exchange.timeout = self._timeout
        self._exchange.send(self._unchunk(data) if self._chunked else data)

    def flush(self) -> None:
        if self._exchange:
            self._exchange.flush()

    def _begin(self, head: bytes) -> Exchange:
        request_line, *lines = head.decode("latin-1").split("\r\n")
        method, path, _ = request_line.split(" ")
        if method == "CONNECT" or "://" in path.partition("?")[0][:8]:
            refuse_proxy()
        host = f"[{self._host}]" if ":" in self._host else self._host.encode("idna").decode()
        with_port = f"{host}:{self._port}"
        authority = host if self._port == (443 if self._secure else 80) else with_port
        own_names = (authority.lower(), with_port.lower())
        headers = []
        self._chunked = False
        for line in lines:
            name, _, value = line.partition(":")
            key, value = name.lower(), value.strip()
            self._chunked |= key == "transfer-encoding" and value.lower() == "chunked"
            if key not in _HOP_BY_HOP and not (key == "host" and value.lower() in own_names):
                headers.append((name, value.encode("latin-1")))
        return Exchange(method, self._secure, authority, path, headers, blocking=self._blocking)

    def _unchunk(self, data: Buffer) -> bytearray:
        self._unparsed += data
        content = bytearray()
        while (line_end := self._unparsed.find(b"\r\n")) >= 0:
            start = line_end + 2
            end = start + int(self._unparsed[:line_end].partition(b";")[0], 16)
            if len(self._unparsed) < end + 2:
                break
            content += self._unparsed[start:end]
            del self._unparsed[: end + 2]
        return content

    def end_request(self) -> Response:
        exchange, self._exchange = self._exchange, None
        if exchange is None:
            raise http.client.ResponseNotReady("no request was sent")
        exchange.end_request()
        exchange.timeout = self._timeout
        return Response(exchange)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self.end_request())

    def close(self) -> None:
        if self._exchange:
            self._exchange.close()
            self._exchange = None

"""`http.client`, and so `urllib`, over `wasi:http`, where the host does TLS and adds secrets.

Only the socket is replaced, by one that takes a request apart and spells out the response. All of
the library's checks, redirects, cookies and errors stay its own.
"""

import errno
import http.client
import io
import socket
from collections.abc import Buffer
from importlib import import_module
from typing import Any
from urllib.error import URLError

from cohab_python.adapters.http_exchange import Exchange
from cohab_python.patching import replace

# These describe a connection, and the host makes the connections.
_HOP_BY_HOP = ("connection", "keep-alive", "transfer-encoding")


class _Response(io.RawIOBase):
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._head: io.BytesIO | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        if self._head is None:
            status, headers = self._exchange.response()
            lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, '')}".encode()]
            lines += [
                b"%b: %b" % (name.title().encode(), value)
                for name, value in headers
                if name.lower() not in _HOP_BY_HOP
            ]
            self._head = io.BytesIO(b"\r\n".join([*lines, b"", b""]))
        view = memoryview(buffer)
        data = self._head.read(len(view)) or self._exchange.read(len(view))
        view[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._exchange.close()
        super().close()


class _Socket:
    """Relies on `http.client` sending a request's head in one piece."""

    def __init__(self, host: str, port: int, secure: bool, timeout: float | None) -> None:
        host = f"[{host}]" if ":" in host else host.encode("idna").decode()
        self._authority = host if port == (443 if secure else 80) else f"{host}:{port}"
        self._hosts = (self._authority.lower(), f"{host}:{port}".lower())
        self._secure = secure
        self._timeout = timeout
        self._exchange: Exchange | None = None
        self._chunked = False
        self._unparsed = bytearray()

    def settimeout(self, timeout: float | None) -> None:
        self._timeout = timeout

    def sendall(self, data: Buffer) -> None:
        if self._exchange is None:
            head, _, data = bytes(data).partition(b"\r\n\r\n")
            self._exchange = self._begin(head)
        if self._chunked:
            self._send_chunks(self._exchange, data)
        else:
            self._exchange.send(memoryview(data).cast("B"))

    def _begin(self, head: bytes) -> Exchange:
        request_line, *lines = head.decode("latin-1").split("\r\n")
        method, path, _ = request_line.split(" ")
        if "://" in path.partition("?")[0][:8]:
            raise OSError(
                errno.ENOTSUP, "the host makes the connections, and uses no guest's proxy"
            )
        headers = []
        self._chunked = False
        for line in lines:
            name, _, value = line.partition(":")
            key, value = name.lower(), value.strip()
            self._chunked |= key == "transfer-encoding" and value.lower() == "chunked"
            if key not in _HOP_BY_HOP and not (key == "host" and value.lower() in self._hosts):
                headers.append((name, value.encode("latin-1")))
        return Exchange(method, self._secure, self._authority, path, headers, self._timeout)

    def _send_chunks(self, exchange: Exchange, data: Buffer) -> None:
        self._unparsed += data
        while (line_end := self._unparsed.find(b"\r\n")) >= 0:
            start = line_end + 2
            end = start + int(self._unparsed[:line_end].partition(b";")[0], 16)
            if len(self._unparsed) < end + 2:
                break
            exchange.send(memoryview(self._unparsed[start:end]))
            del self._unparsed[: end + 2]

    def makefile(self, mode: str) -> io.BufferedReader:
        exchange, self._exchange = self._exchange, None
        if exchange is None:
            raise http.client.ResponseNotReady("no request was sent")
        exchange.end_request()
        exchange.timeout = self._timeout
        return io.BufferedReader(_Response(exchange))

    def close(self) -> None:
        if self._exchange:
            self._exchange.close()
            self._exchange = None


def connect(self: Any) -> None:
    if self._tunnel_host:
        raise OSError(errno.ENOTSUP, "the host makes the connections, and uses no guest's proxy")
    is_default = self.timeout is vars(socket)["_GLOBAL_DEFAULT_TIMEOUT"]
    timeout = socket.getdefaulttimeout() if is_default else self.timeout
    self.sock = _Socket(self.host, self.port, isinstance(self, HTTPSConnection), timeout)


class HTTPSConnection(http.client.HTTPConnection):
    """A connection whose TLS is the host's, with the host's trusted certificates."""

    default_port = http.client.HTTPS_PORT

    def __init__(self, *args: Any, context: object = None, **kwargs: Any) -> None:
        if context is not None:
            raise OSError(errno.ENOTSUP, "the host does TLS, so there can be no SSL context")
        super().__init__(*args, **kwargs)


def install() -> None:
    replace(http.client.HTTPConnection, connect=connect)
    replace(http.client, HTTPSConnection=HTTPSConnection, _create_https_context=lambda _: None)
    # Imported only now, since it offers HTTPS only if `http.client` does.
    handler = import_module("urllib.request").AbstractHTTPHandler
    do_open = handler.do_open

    def open_or_url_error(*args: object, **kwargs: object) -> Any:
        """A failure to connect comes with the response here, later than `urllib` looks for it."""
        try:
            return do_open(*args, **kwargs)
        except (URLError, TimeoutError, ConnectionResetError):
            raise
        except OSError as error:
            raise URLError(error) from None

    replace(handler, do_open=open_or_url_error)

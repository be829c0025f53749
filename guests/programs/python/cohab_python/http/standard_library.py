"""`http.client`, `urllib` and `ssl`."""

import http.client
import ssl
import urllib.request
from typing import Any
from urllib.error import URLError

from cohab_python.http.connection import Connection, refuse_proxy
from cohab_python.patching import replace

_do_open: Any = urllib.request.AbstractHTTPHandler.do_open


def connect(self: Any) -> None:
    if self._tunnel_host:
        refuse_proxy()
    self.sock = Connection(self.host, self.port, self.timeout)


def wrap_socket(
    self: Any, sock: object, *args: object, server_hostname: str | None = None, **options: object
) -> Any:
    if isinstance(sock, Connection):
        return sock.secure(self, server_hostname)
    return self._wrap_socket(sock)


def do_open(*args: object, **kwargs: object) -> Any:
    """Here a connection failure arrives with the response, later than `urllib` expects it."""
    try:
        return _do_open(*args, **kwargs)
    except (URLError, TimeoutError, ConnectionResetError):
        raise
    except OSError as error:
        raise URLError(error) from None


def install() -> None:
    replace(http.client.HTTPConnection, connect=connect)
    replace(ssl.SSLContext, wrap_socket=wrap_socket)
    replace(urllib.request.AbstractHTTPHandler, do_open=do_open)

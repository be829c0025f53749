"""Servers in a process that has one thread, and whose IPv6 sockets never take IPv4."""

import socket
import socketserver
from typing import Any

from cohab_python import loopback
from cohab_python.patching import replace

_connect = socket.socket.connect
_setsockopt = socket.socket.setsockopt


def connect(self: socket.socket, address: Any, /) -> None:
    """Raises ConnectionRefusedError for a closed local port, as retry loops expect."""
    try:
        _connect(self, address)
    except PermissionError as error:
        raise loopback.error_class(error.errno, address[0])(*error.args) from None


def setsockopt(self: socket.socket, level: int, option: int, *value: Any) -> None:
    """WASI does not have `IPV6_V6ONLY` as an option, since it is always on."""
    if (level, option, value) != (socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, (1,)):
        _setsockopt(self, level, option, *value)


def install() -> None:
    replace(socket.socket, connect=connect, setsockopt=setsockopt)
    # Threading servers, such as `python3 -m http.server`, answer one connection at a time.
    in_this_thread = socketserver.ThreadingMixIn.process_request_thread
    replace(socketserver.ThreadingMixIn, process_request=in_this_thread)

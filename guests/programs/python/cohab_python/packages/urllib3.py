"""urllib3, and so requests and pip, over the host's HTTP."""

import errno
import socket
from collections.abc import Callable
from typing import Any

from cohab_python.http.connection import Connection
from cohab_python.packages import importing


def create_connection(
    address: tuple[str, int],
    timeout: object = ...,
    source_address: Any = None,
    socket_options: object = None,
) -> Connection:
    if source_address:
        raise OSError(errno.ENOTSUP, "the host makes the connections, and takes no source_address")
    return Connection(*address, timeout)


def _adapt(module: Any, run: Callable[[], None]) -> None:
    # Otherwise the module binds a socket to probe for IPv6, which the event log would show.
    has_ipv6, socket.has_ipv6 = socket.has_ipv6, False
    try:
        run()
    finally:
        socket.has_ipv6 = has_ipv6
    module.create_connection = create_connection


def install() -> None:
    for package in ("urllib3", "pip._vendor.urllib3"):
        importing.adapt(f"{package}.util.connection", _adapt, relying_on="def create_connection(")

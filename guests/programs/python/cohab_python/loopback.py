"""The error for a server in the sandbox that has yet to start."""

import errno


class NotListeningError(ConnectionRefusedError, PermissionError):
    """Until a guest binds a local port, connecting fails as denied access to the host's port."""


def error_class(number: int | None, host: object) -> type[OSError]:
    """The class for the error `number` in connecting to `host`."""
    is_local = host in ("localhost", "127.0.0.1", "::1", "[::1]", "0.0.0.0")
    return NotListeningError if number == errno.EACCES and is_local else OSError

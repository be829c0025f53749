"""A port on the host's loopback that leads to one in a sandbox."""

from __future__ import annotations

from . import _cohab
from ._view import Shared


class Forward:
    """Open until it is closed, its `with` block ends, or its sandbox is closed or reset."""

    def __init__(self, native: _cohab.Forward, sandbox: Shared) -> None:
        self._native = native
        self._sandbox = sandbox
        sandbox.forwards.add(native)

    @property
    def address(self) -> tuple[str, int]:
        """The host and the port to connect to. Any process on the host can connect."""
        return self._native.address

    def close(self) -> None:
        """Closes the port."""
        self._native.close()
        self._sandbox.forwards.discard(self._native)

    def __enter__(self) -> Forward:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return "<cohab.Forward {}:{}>".format(*self.address)

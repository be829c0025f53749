"""What cohab raises. Failures of the file system are Python's own `OSError`s."""

from collections.abc import Sequence

# The native module passes details as further arguments. They have defaults and stay out of `args`,
# so that an exception prints as its message and survives pickling.


class CohabError(Exception):
    """The base of cohab's exceptions."""


class ClosedError(CohabError):
    """The sandbox or the guest has ended, or is ending."""


class NotFoundError(CohabError, LookupError):
    """There is no such program, agent or secret."""


class DeniedError(CohabError):
    """The caller lacks the right to do this."""


class InvalidError(CohabError, ValueError):
    """A setting, an argument or a program is malformed."""


class AgentError(CohabError):
    """An agent answered with this error, and lives on. Or a step of a build exited with one."""


class ForkedProcessError(CohabError):
    """This process came from `os.fork` in one that had already used cohab."""


class DeadlockError(CohabError):
    """Waiting would have deadlocked. `cycle` is the guests that would wait for each other."""

    def __init__(self, message: str, cycle: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.cycle = list(cycle)


class PlacementError(CohabError):
    """The sandbox's network policy is `actual`, but the borrower's is `required`."""

    def __init__(self, message: str, required: str = "", actual: str = "") -> None:
        super().__init__(message)
        self.required = required
        self.actual = actual


class BusyError(CohabError):
    """The sandbox cannot be reset, because `users` are live."""

    def __init__(self, message: str, users: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.users = list(users)


class GuestError(CohabError):
    """A guest could not start or go on. `stdout` and `stderr` are what it had written."""

    def __init__(self, message: str, written: tuple[bytes, bytes] = (b"", b"")) -> None:
        super().__init__(message)
        self.stdout, self.stderr = (stream.decode(errors="replace") for stream in written)


class TimedOutError(GuestError, TimeoutError):
    """A guest, or a wait for the turn, ran out of time."""


class TrappedError(GuestError):
    """A guest crashed. `backtrace` is its call stack, which may be empty."""

    def __init__(
        self, message: str, written: tuple[bytes, bytes] = (b"", b""), backtrace: str = ""
    ) -> None:
        super().__init__(message, written)
        self.backtrace = backtrace


class LimitError(GuestError):
    """`limit` was reached. It is a key of `Limits`, or None for a capacity of the host."""

    def __init__(
        self, message: str, written: tuple[bytes, bytes] = (b"", b""), limit: str | None = None
    ) -> None:
        super().__init__(message, written)
        self.limit = limit


class InfrastructureError(CohabError, RuntimeError):
    """The host failed, which says nothing about the guest. Run the work again, and do not score it.

    Its disk was full, it had no descriptors, memory or room for guests left, or its code panicked.
    """


class HostLimitError(InfrastructureError, LimitError):
    """The host has no room for another guest."""


class HostOSError(OSError, InfrastructureError):
    """The system refused the host disk space, a descriptor or memory. `errno` says which."""

"""Gives commands the Unix behaviour that frameworks expect."""

import contextlib
import posixpath
from collections.abc import Collection, Iterator, Sequence

from ._errors import GuestError, InfrastructureError, InvalidError, TimedOutError, TrappedError
from ._sandbox import Sandbox
from ._values import Output

_SYSTEM_DIRECTORIES = {"", "/bin", "/usr/bin", "/usr/local/bin"}


def inside_sandbox(argv: Sequence[str], programs: Collection[str]) -> list[str]:
    """`argv` for `exec`, such that its first word is never taken for a path on the host."""
    if not argv:
        raise ValueError("the command is empty")
    directory, name = posixpath.split(argv[0])
    if directory in _SYSTEM_DIRECTORIES and name in programs:
        return [name, *argv[1:]]
    return ["sh", "-c", 'exec "$@"', "sh", *argv]


def as_output(error: GuestError | InvalidError) -> Output:
    """Turns a command's own error into a failed `Output`, with the `cohab` command's exit codes.

    Reaching a limit of the host is not the command's fault, so that error is raised again.
    """
    if isinstance(error, InfrastructureError):
        raise error
    code = {TimedOutError: 124, TrappedError: 134}.get(type(error), 125)
    stdout, stderr = (error.stdout, error.stderr) if isinstance(error, GuestError) else ("", "")
    return Output(code, stdout.encode(), f"{stderr}cohab: {error}\n".encode())


@contextlib.contextmanager
def raising_host_faults(sandbox: Sandbox) -> Iterator[None]:
    """Raises InfrastructureError in place of the block's result, if the host has ever failed.

    A shell carries on when a full host refuses it a launch, and a later command may read a file
    that the fault cut short. Neither result says anything about the agent.
    """
    try:
        yield
    except Exception as error:
        if not isinstance(error, InfrastructureError) and (fault := sandbox.infrastructure_error):
            raise fault from error
        raise
    if fault := sandbox.infrastructure_error:
        raise fault

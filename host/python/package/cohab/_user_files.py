"""Reads and writes a file with an image's own programs, so that a user's permissions apply."""

import contextlib
import errno
import os
import posixpath
from collections.abc import Iterator

from ._errors import GuestError, InfrastructureError
from ._values import PIPE, Output
from ._view import View

SHELL = "/bin/sh"
# The user may be root, so never run a program from a directory that the image adds to PATH.
SYSTEM_ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}

_TIMEOUT = 600
_PATH_MAX = 4096
# Refuses a FIFO or a device, which might block or never reach end of file.
_REFUSE = "{ echo 'not a regular file' >&2; exit 1; }"
_READ = f'[ -f "$1" ] || [ -d "$1" ] || [ ! -e "$1" ] || {_REFUSE}; exec cat -- "$1"'
_WRITE = (
    f'[ ! -p "$1" ] || {_REFUSE}; [ -e "$2" ] || mkdir -p -- "$2" || exit; '
    'exec tee -- "$1" > /dev/null'
)


async def read_as(view: View, user: str | None, path: str, most: int | None) -> bytes:
    """The file's bytes, or the first `most` of them. `path` is absolute."""
    _check(path)
    argv = [SHELL, "-c", _READ, "sh", path]
    contents = bytearray()
    with _stops_as_os_errors(path):
        process = await view.spawn(
            argv, stdout=PIPE, env=SYSTEM_ENV, cwd="/", user=user, timeout=_TIMEOUT
        )
        async with process:
            while chunk := await process.stdout.read():
                contents += chunk
                if most is not None and len(contents) >= most:
                    return bytes(contents[:most])
            output = await process.wait()
    _raise_failure(output, path)
    return bytes(contents)


async def write_as(view: View, user: str | None, path: str, data: str | bytes) -> None:
    """Creates or replaces the file, and makes its parents. `path` is absolute."""
    _check(path)
    argv = [SHELL, "-c", _WRITE, "sh", path, posixpath.dirname(path)]
    with _stops_as_os_errors(path):
        output = await view.exec(
            argv, stdin=data, env=SYSTEM_ENV, cwd="/", user=user, timeout=_TIMEOUT
        )
    _raise_failure(output, path)


def _check(path: str) -> None:
    """Refuses a path that could not be a program's argument."""
    if "\0" in path:
        raise OSError(errno.EINVAL, "A path cannot hold a NUL", path)
    if len(path.encode()) >= _PATH_MAX:
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG), path)


@contextlib.contextmanager
def _stops_as_os_errors(path: str) -> Iterator[None]:
    try:
        yield
    except InfrastructureError:
        raise
    except GuestError as error:
        raise OSError(errno.EIO, str(error), path) from None


def _raise_failure(output: Output, path: str) -> None:
    if output.exit_code == 0:
        return
    cause = output.stderr.rpartition(": ")[2].strip() or f"exit code {output.exit_code}"
    code = next((code for code in errno.errorcode if os.strerror(code) == cause), errno.EIO)
    raise OSError(code, cause, path)

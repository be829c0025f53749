"""A sandbox as frameworks expect a container to be: with a working directory and a user."""

from __future__ import annotations

import errno
import posixpath
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ._commands import inside_sandbox
from ._errors import DeniedError, InvalidError, NotFoundError
from ._sandbox import Sandbox
from ._user_files import SHELL, SYSTEM_ENV, read_as, write_as

T = TypeVar("T")

# The sandbox may take any other name for a component on the host or in a registry.
_IMAGES_PROGRAM = re.compile(r"[\w.+/-]+(?<!\.wasm)")
_PATH = re.compile(r"^[./]|/$|\.\.|\.(tar(\.\w+)?|tgz|tbz2|txz|tzst)$")


class UserError(Exception):
    """The sandbox cannot run anything as that user."""


def is_path(image: str) -> bool:
    """Whether that image is spelled as a directory or an archive."""
    return _PATH.search(image) is not None


def check_reference(image: str) -> None:
    """Refuses an image of the machine's own, which a task may not choose."""
    if image == "host" or is_path(image):
        raise InvalidError(
            f"a task's image must be a registry's reference or a snapshot, not {image!r}; "
            "COHAB_IMAGE_ALIASES can make a reference mean `host` or a path"
        )


async def working_dir(sandbox: Sandbox) -> str:
    """Where the image of `sandbox` starts its commands."""
    return (await sandbox.exec(["sh", "-c", "pwd"])).stdout.removesuffix("\n") or "/"


@dataclass(frozen=True)
class Container:
    sandbox: Sandbox
    workdir: str = "/"
    user: str | None = None
    """Who runs a command that names nobody. None is the image's user."""
    native: bool = False
    """Whether the sandbox has an image with a shell of its own."""

    @classmethod
    async def of(cls, sandbox: Sandbox, workdir: str = "/", user: str | None = None) -> Container:
        """`sandbox`, which is open, with `workdir` made in it."""
        native = sandbox._settings["image"] is not None and await _has_native_shell(sandbox)
        container = cls(sandbox, posixpath.join("/", workdir), user, native)
        if container.workdir != "/":
            await sandbox.mkdir(container.workdir)
        return container

    def path(self, path: str) -> str:
        return posixpath.join(self.workdir, path)

    async def launch(
        self,
        argv: Sequence[str],
        user: str | None,
        start: Callable[[list[str], str | None], Awaitable[T]],
    ) -> T:
        """`start` of the command and its user. A program that is missing fails as in a shell."""

        async def in_image(user: str | None) -> T:
            if _IMAGES_PROGRAM.fullmatch(argv[0]):
                try:
                    return await start(list(argv), user)
                except NotFoundError:
                    pass
            return await start([SHELL, "-c", 'exec "$@"', "sh", *argv], user)

        if self.native and argv:
            return await self._as_user(user, in_image)
        command = inside_sandbox(argv, self.sandbox.programs)
        self._refuse(user)
        return await start(command, None)

    async def script(self, script: str, *args: str) -> str:
        """What a shell script prints, with the system's own programs."""
        argv = [SHELL, "-c", script, "sh", *args]
        return (await self.sandbox.exec(argv, env=SYSTEM_ENV, cwd="/", timeout=60)).stdout

    async def processes(self) -> list[str]:
        """The names of the native processes that are live."""
        return (await self.script(_PROCESSES)).splitlines() if self.native else []

    async def read(self, path: str, user: str | None, most: int | None = None) -> bytes:
        """A file's bytes. Raises OSError with EFBIG if it has more than `most`."""
        path = self.path(path)
        if self.native:
            enough = None if most is None else most + 1
            data = await self._as_user(user, lambda it: read_as(self.sandbox, it, path, enough))
            if len(data) != enough:
                return data
        else:
            self._refuse(user)
            if most is None or (await self.sandbox.stat(path)).size <= most:
                return await self.sandbox.read(path)
        raise OSError(errno.EFBIG, f"The file is over the {most} byte limit", path)

    async def write(self, path: str, data: str | bytes, user: str | None) -> None:
        path = self.path(path)
        if self.native:
            await self._as_user(user, lambda it: write_as(self.sandbox, it, path, data))
        else:
            self._refuse(user)
            await self.sandbox.write(path, data)

    async def _as_user(self, user: str | None, call: Callable[[str | None], Awaitable[T]]) -> T:
        if user == "":
            raise UserError("a user's name cannot be empty")
        try:
            return await call(user or self.user)
        except DeniedError as error:
            raise UserError(str(error)) from error
        except InvalidError as error:
            if "has no user or group" in str(error):
                raise UserError(str(error)) from error
            raise

    def _refuse(self, user: str | None) -> None:
        if user := self.user if user is None else user or '""':
            raise UserError(f"the user {user} needs an image with a shell; this sandbox has none")


# The jail's init is process 1, and Z marks a zombie.
_PROCESSES = """
for process in /proc/[0-9]*; do
    case $process in /proc/1 | /proc/$$) continue ;; esac
    { read -r status < $process/stat && read -r name < $process/comm; } 2> /dev/null || continue
    case ${status##*) } in Z*) ;; *) echo "$name" ;; esac
done
"""


async def _has_native_shell(sandbox: Sandbox) -> bool:
    # Only a native program can be given a user. A snapshot need not have any.
    try:
        await sandbox.exec(["sh", "-c", ":"], user="0", cwd="/", timeout=60)
    except DeniedError:
        return True
    except InvalidError:
        return False
    return True

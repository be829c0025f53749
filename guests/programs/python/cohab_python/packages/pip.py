"""pip without threads and `mmap`, and with a reason for what it cannot install."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

from cohab_python import environment, library
from cohab_python.packages import importing

# The wheels that pip has looked at, as (project, version).
_pure: set[tuple[str, str]] = set()
_compiled: set[tuple[str, str]] = set()


class _Mapped(bytes):
    """pip maps a file only to read all of it."""

    def __new__(cls, fd: int, length: int, access: object) -> "_Mapped":
        os.lseek(fd, 0, os.SEEK_SET)
        return super().__new__(cls, os.read(fd, length or os.fstat(fd).st_size))


def _lend_mmap(module: ModuleType, run: Callable[[], None]) -> None:
    stand_in = sys.modules["mmap"] = ModuleType("mmap")
    vars(stand_in).update(mmap=_Mapped, ACCESS_READ=1)
    try:
        run()
    finally:
        del sys.modules["mmap"]


def _start_without_thread(start: Callable[..., None], display: Any, *args: Any, **kw: Any) -> None:
    display.auto_refresh = False
    start(display, *args, **kw)


def _note_wheel(supported: Callable[..., bool], wheel: Any, tags: object) -> bool:
    is_pure = any(tag.platform == "any" for tag in wheel.file_tags)
    (_pure if is_pure else _compiled).add((wheel.name, wheel.version))
    return supported(wheel, tags)


def _hide_from_git() -> None:
    """Keeps what pip installs out of the diff, since the workspace is often a repository."""
    with suppress(OSError), open(f"{library.PREFIX}/.gitignore", "x") as file:
        file.write("*\n")


def _run_command(main: Callable[..., int], command: object, args: list[str]) -> int:
    status = main(command, args)
    _hide_from_git()
    if status and (projects := sorted({project for project, _ in _compiled - _pure})):
        print(
            f"note: the wheels of {', '.join(projects)} hold compiled code, which this Python can "
            "neither load nor build; use an image, as in `--image python:3.14`",
            file=sys.stderr,
        )
    return status


def _warn_of_path(message: Callable[[list[str]], object], scripts: list[str]) -> object:
    """The shell finds the commands of the base installation whatever `PATH` says."""
    return message([path for path in scripts if os.path.dirname(path) != environment.SCRIPTS])


def _is_script(is_shell: Callable[[object, str], bool], maker: object, path: str) -> bool:
    """Skips the interpreter, which is not a file, so pip would warn that it cannot open it."""
    return path != environment.EXECUTABLE and is_shell(maker, path)


def _skip_root_warning(warn: object) -> None:
    """Everyone is root here, and there is no system package manager to conflict with."""


def install() -> None:
    importing.wrap("pip._vendor.distlib.scripts", "ScriptMaker._is_shell", _is_script)
    importing.wrap("pip._internal.utils.misc", "warn_if_run_as_root", _skip_root_warning)
    for name in ("cachecontrol.filewrapper", "rich.progress"):
        importing.adapt(f"pip._vendor.{name}", _lend_mmap, relying_on="import mmap")
    importing.wrap("pip._vendor.rich.live", "Live.start", _start_without_thread)
    importing.wrap("pip._internal.models.wheel", "Wheel.supported", _note_wheel)
    importing.wrap("pip._internal.cli.base_command", "Command.main", _run_command)
    importing.wrap(
        "pip._internal.operations.install.wheel", "message_about_scripts_not_on_PATH", _warn_of_path
    )

"""A borrow of a sandbox: launches and files."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar
from weakref import WeakSet

from . import _cohab
from ._calls import acquire, finish
from ._errors import ClosedError, InvalidError
from ._function import Function, serve_in_background
from ._guests import Agent, Process, terminal_size
from ._shell import Shell
from ._values import PIPE, STDOUT, AnyPath, Output, Stat, Stream, to_bytes

T = TypeVar("T")


@dataclass
class Shared:
    """What all views of one sandbox keep alive."""

    sandbox: _cohab.Sandbox
    published: dict[str, _cohab.Agent] = field(default_factory=dict)
    forwards: set[_cohab.Forward] = field(default_factory=set)
    shells: WeakSet[Shell] = field(default_factory=WeakSet)


class View:
    """A borrow of a sandbox with its own environment. It cannot close or reconfigure the sandbox.

    A program is a bundled or registered name, or else the path of a component on the host. With
    an image it may be one of the image's, and only a path that ends in `.wasm` is the host's. Other
    paths are the guests', and start at `/` unless they are called `host_path`.
    """

    def __init__(self, borrow: tuple[_cohab.View, Shared] | None) -> None:
        self._borrow = borrow

    def _open(self) -> tuple[_cohab.View, Shared]:
        if self._borrow is None:
            raise ClosedError("the sandbox is not open yet; use `async with` or `await box.open()`")
        return self._borrow

    @property
    def _native(self) -> _cohab.View:
        return self._open()[0]

    @property
    def _shared(self) -> Shared:
        return self._open()[1]

    def with_env(self, env: Mapping[str, str]) -> View:
        """A view whose guests get the sandbox's variables and `env`, in place of this view's."""
        return View((self._native.with_env(variables(env)), self._shared))

    def require(self, *, allow: Sequence[str] = (), block: Sequence[str] = ()) -> View:
        """This view, if the sandbox has exactly that network policy. Else raises PlacementError."""
        native = self._native.require(strings("allow", allow), strings("block", block))
        return View((native, self._shared))

    async def exec(
        self,
        argv: Sequence[AnyPath],
        *,
        stdin: str | bytes | None = None,
        stderr: Literal[Stream.STDOUT] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: AnyPath | None = None,
        secrets: Sequence[str] = (),
        timeout: float | None = None,
        name: str | None = None,
        user: str | None = None,
        terminal: bool | tuple[int, int] = False,
    ) -> Output:
        """Runs a process to its end. A nonzero exit code is not an error.

        `env` adds to the view's variables, `secrets` names those that the process may use,
        `timeout` replaces the sandbox's, and `name` is what events call it. `user` is the
        image's user that runs it. `terminal` gives one of the image's programs a terminal, of 24
        by 80 or of `(rows, columns)`, and stdout gets all that it shows. Cancelling stops it.
        """
        command = _command(argv, env, cwd, secrets, timeout, name, stdin, None, stderr, user)
        command["terminal"] = terminal_size(terminal)
        if any(command["pipes"]):
            raise InvalidError("nobody could use a pipe while `exec` waits; use `spawn`")
        return Output(*await finish(self._native.exec(command)))

    async def spawn(
        self,
        argv: Sequence[AnyPath],
        *,
        stdin: str | bytes | Literal[Stream.PIPE] | None = None,
        stdout: Literal[Stream.PIPE] | None = None,
        stderr: Stream | None = None,
        env: Mapping[str, str] | None = None,
        cwd: AnyPath | None = None,
        secrets: Sequence[str] = (),
        timeout: float | None = None,
        name: str | None = None,
        user: str | None = None,
        terminal: bool | tuple[int, int] = False,
    ) -> Process:
        """Starts a process, as `exec` does. It waits whenever a `PIPE` of its output is full."""
        command = _command(argv, env, cwd, secrets, timeout, name, stdin, stdout, stderr, user)
        command["terminal"] = terminal_size(terminal)
        return await acquire(self._native.spawn(command), lambda it: Process(it, self._shared))

    async def agent(
        self,
        program: AnyPath,
        args: Sequence[str] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: AnyPath | None = None,
        secrets: Sequence[str] = (),
        timeout: float | None = None,
        name: str | None = None,
    ) -> Agent:
        """Starts an agent. The options are those of `exec`, but `timeout` is for each message."""
        command = _command([program, *strings("args", args)], env, cwd, secrets, timeout, name)
        return await acquire(self._native.agent(command), lambda it: Agent(it, self._shared))

    async def shell(
        self,
        program: str = "bash",
        *,
        stderr: Literal[Stream.STDOUT] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: AnyPath | None = None,
        secrets: Sequence[str] = (),
        timeout: float | None = None,
        name: str | None = None,
        user: str | None = None,
    ) -> Shell:
        """Opens a shell. The options are those of `exec`, but `timeout` is for each command."""
        command = _command([program], env, cwd, secrets, timeout, name, None, None, stderr, user)

        def keep(native: _cohab.Shell) -> Shell:
            shell = Shell(native, self._shared)
            self._shared.shells.add(shell)
            return shell

        return await acquire(self._native.shell(command), keep)

    async def publish(self, name: str, agent: Agent | Function) -> Agent:
        """Lets guests find `agent` as `name`, until it is stopped or the sandbox closes.

        A function becomes an agent: it takes each message and returns the reply, and what it raises
        is the agent's error. An `async` one runs on this event loop, any other in its own thread.
        """
        if isinstance(agent, Agent):
            return self._publish(name, agent)
        if not callable(agent):
            raise TypeError(f"publish takes an Agent or a function, not {type(agent).__name__}")

        def serve(started: tuple[_cohab.Agent, _cohab.Inbox]) -> Agent:
            native, inbox = started
            serve_in_background(inbox, agent)
            return self._publish(name, Agent(native, self._shared))

        return await acquire(self._native.function(name), serve, nested=False)

    def _publish(self, name: str, agent: Agent) -> Agent:
        self._native.publish(name, agent._native)
        self._shared.published[name] = agent._native
        return agent

    async def read(self, path: AnyPath) -> bytes:
        """A file's bytes."""
        return await finish(self._native.read(os.fspath(path)))

    async def read_text(self, path: AnyPath) -> str:
        """A UTF-8 file's text, with its line endings as they are."""
        return (await self.read(path)).decode()

    async def write(self, path: AnyPath, data: str | bytes) -> None:
        """Creates or replaces a file, and makes its parents."""
        await finish(self._native.write(os.fspath(path), to_bytes(data)))

    async def listdir(self, path: AnyPath = "/") -> list[str]:
        """The names in a directory, sorted."""
        return await finish(self._native.listdir(os.fspath(path)))

    async def stat(self, path: AnyPath) -> Stat:
        """What is at `path`."""
        return Stat(*await finish(self._native.stat(os.fspath(path))))

    async def mode(self, path: AnyPath) -> int:
        """The permission bits of what is at `path`, such as `0o644`."""
        return await finish(self._native.mode(os.fspath(path)))

    async def chmod(self, path: AnyPath, mode: int) -> None:
        """Sets the permission bits. The set-user-id and set-group-id bits are never set."""
        await finish(self._native.chmod(os.fspath(path), mode))

    async def mkdir(self, path: AnyPath) -> None:
        """Makes a directory and its parents."""
        await finish(self._native.mkdir(os.fspath(path)))

    async def remove(self, path: AnyPath) -> None:
        """Deletes a file, or a directory with all that is in it."""
        await finish(self._native.remove(os.fspath(path)))

    async def rename(self, source: AnyPath, target: AnyPath) -> None:
        """Moves a file or a directory."""
        await finish(self._native.rename(os.fspath(source), os.fspath(target)))

    async def copy_in(self, host_path: AnyPath, path: AnyPath) -> None:
        """Copies a file or a directory from the host."""
        await finish(self._native.copy_in(host_path, os.fspath(path)))

    async def copy_out(self, path: AnyPath, host_path: AnyPath) -> None:
        """Copies a file or a directory to the host."""
        await finish(self._native.copy_out(os.fspath(path), host_path))


def variables(env: Mapping[str, str] | None) -> dict[str, str]:
    return {
        _text("a variable's name", name): _text(f"the value of {name!r} in env", value)
        for name, value in (env or {}).items()
    }


def _text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be str, not {type(value).__name__}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InvalidError(f"{what} has a lone surrogate, so it is not Unicode") from None
    return value


def strings(what: str, items: Sequence[T]) -> list[T]:
    if isinstance(items, str):
        raise TypeError(f"{what} must be a list of strings, not one string")
    return list(items)


def _command(
    argv: Sequence[AnyPath],
    env: Mapping[str, str] | None,
    cwd: AnyPath | None,
    secrets: Sequence[str],
    timeout: float | None,
    name: str | None,
    stdin: str | bytes | Stream | None = None,
    stdout: Stream | None = None,
    stderr: Stream | None = None,
    user: str | None = None,
) -> _cohab._Command:
    if isinstance(argv, str):
        raise TypeError(f'argv must be a list; for a shell command use ["sh", "-c", {argv!r}]')
    if not argv:
        raise InvalidError("argv is empty")
    if stdin is STDOUT or stdout not in (None, PIPE) or stderr not in (None, PIPE, STDOUT):
        raise InvalidError("a stream may be cohab.PIPE, and stderr may also be cohab.STDOUT")
    return {
        "program": argv[0],
        "args": [_text("an argument", os.fspath(argument)) for argument in argv[1:]],
        "name": name,
        "env": variables(env),
        "cwd": None if cwd is None else os.fspath(cwd),
        "user": user,
        "terminal": None,
        "secrets": strings("secrets", secrets),
        "timeout": timeout,
        "input": None if stdin is None or isinstance(stdin, Stream) else to_bytes(stdin),
        "pipes": (stdin is PIPE, stdout is PIPE, stderr is PIPE),
        "merge_stderr": stderr is STDOUT,
    }

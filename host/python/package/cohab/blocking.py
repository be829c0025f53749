"""cohab for scripts and notebooks: the same classes and methods, without `await`.

    with cohab.blocking.Sandbox() as box:
        output = box.exec(["sh", "-c", "echo hello"])

Calls need no event loop, may be made from any thread, and release the GIL while they wait.
Ctrl-C stops the guest that a call is waiting for.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from . import _guests, _sandbox, _shell, _view
from ._calls import block_into, block_on
from ._errors import InfrastructureError
from ._function import Function
from ._values import Event, Policy

__all__ = ["Agent", "Events", "Process", "Reader", "Sandbox", "Shell", "View", "Writer"]

_Inner = TypeVar("_Inner", covariant=True)
_P = ParamSpec("_P")
_R = TypeVar("_R")
_W = TypeVar("_W")


class _Blocking(Generic[_Inner]):
    """Holds the asynchronous object that does the work."""

    def __init__(self, inner: _Inner) -> None:
        self._inner = inner


def _forward(
    method: Callable[Concatenate[Any, _P], _R], convert: Callable[[_R], _W]
) -> Callable[Concatenate[Any, _P], _W]:
    """`method` of the inner object, with its signature and its docstring."""

    @functools.wraps(method)
    def forwarded(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _W:
        return convert(method(self._inner, *args, **kwargs))

    return forwarded


def _blocking(
    method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _R]],
) -> Callable[Concatenate[Any, _P], _R]:
    return _forward(method, block_on)


def _blocking_into(
    method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _R]], wrap: Callable[[_R], _W]
) -> Callable[Concatenate[Any, _P], _W]:
    return _forward(method, lambda coroutine: block_into(coroutine, wrap))


def _with_parameters_of(
    method: Callable[Concatenate[Any, _P], None],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, _P], None]]:
    return functools.wraps(method)


class Reader(_Blocking[_guests.Reader]):
    """A process's stdout or stderr. Iterating gives its lines as text, as they are written."""

    read = _blocking(_guests.Reader.read)
    readline = _blocking(_guests.Reader.readline)

    def __iter__(self) -> Reader:
        return self

    def __next__(self) -> str:
        if line := self.readline():
            return line
        raise StopIteration


class Writer(_Blocking[_guests.Writer]):
    """A process's stdin."""

    write = _blocking(_guests.Writer.write)
    close = _blocking(_guests.Writer.close)


class Process(_Blocking[_guests.Process]):
    """A running command. Leaving its `with` block kills it, unless it has ended."""

    wait = _blocking(_guests.Process.wait)

    @property
    def name(self) -> str:
        return self._inner.name

    @property
    def running(self) -> bool:
        return self._inner.running

    @property
    def stdin(self) -> Writer:
        return Writer(self._inner.stdin)

    @property
    def stdout(self) -> Reader:
        return Reader(self._inner.stdout)

    @property
    def stderr(self) -> Reader:
        return Reader(self._inner.stderr)

    def resize(self, rows: int, columns: int) -> None:
        self._inner.resize(rows, columns)

    def kill(self) -> None:
        self._inner.kill()

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *exception: object) -> None:
        block_on(self._inner.__aexit__(*exception))


class Agent(_Blocking[_guests.Agent]):
    """A guest that answers messages one at a time, and keeps its state between them."""

    ask = _blocking(_guests.Agent.ask)
    stop = _blocking(_guests.Agent.stop)

    @property
    def name(self) -> str:
        return self._inner.name

    @property
    def stdout(self) -> str:
        return self._inner.stdout

    @property
    def stderr(self) -> str:
        return self._inner.stderr


class Shell(_Blocking[_shell.Shell]):
    """A shell whose directory, variables and background jobs last from one command to the next."""

    run = _blocking(_shell.Shell.run)
    close = _blocking(_shell.Shell.close)

    @property
    def name(self) -> str:
        return self._inner.name

    @property
    def running(self) -> bool:
        return self._inner.running

    def __enter__(self) -> Shell:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Events(_Blocking[_sandbox.Events]):
    """A sandbox's events, from when this was made. Iteration ends when the sandbox has closed."""

    def drain(self) -> list[Event]:
        return self._inner.drain()

    def __iter__(self) -> Events:
        return self

    def __next__(self) -> Event:
        try:
            return block_on(self._inner.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None


def _view_of(inner: _view.View) -> View:
    return View(inner)


class View(_Blocking[_view.View]):
    """A borrow of a sandbox with its own environment. See `cohab.View`."""

    with_env = _forward(_view.View.with_env, _view_of)
    require = _forward(_view.View.require, _view_of)
    exec = _blocking(_view.View.exec)
    spawn = _blocking_into(_view.View.spawn, Process)
    agent = _blocking_into(_view.View.agent, Agent)
    shell = _blocking_into(_view.View.shell, Shell)
    read = _blocking(_view.View.read)
    read_text = _blocking(_view.View.read_text)
    write = _blocking(_view.View.write)
    listdir = _blocking(_view.View.listdir)
    stat = _blocking(_view.View.stat)
    mode = _blocking(_view.View.mode)
    chmod = _blocking(_view.View.chmod)
    mkdir = _blocking(_view.View.mkdir)
    remove = _blocking(_view.View.remove)
    rename = _blocking(_view.View.rename)
    copy_in = _blocking(_view.View.copy_in)
    copy_out = _blocking(_view.View.copy_out)

    def publish(self, name: str, agent: Agent | Function) -> Agent:
        """Lets guests find `agent` as `name`. A function becomes an agent, and runs in a thread."""
        inner = agent._inner if isinstance(agent, Agent) else agent
        return block_into(self._inner.publish(name, inner), Agent)


class Sandbox(View):
    """A sandbox that is open as soon as it is made. See `cohab.Sandbox`."""

    _inner: _sandbox.Sandbox

    @_with_parameters_of(_sandbox.Sandbox.__init__)
    def __init__(self, **settings: Any) -> None:
        self._inner = block_on(_sandbox.Sandbox(**settings).open())

    close = _blocking(_sandbox.Sandbox.close)
    reset = _blocking(_sandbox.Sandbox.reset)
    forward = _blocking(_sandbox.Sandbox.forward)
    snapshot = _blocking(_sandbox.Sandbox.snapshot)
    changes = _blocking(_sandbox.Sandbox.changes)
    events = _forward(_sandbox.Sandbox.events, Events)

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def policy(self) -> Policy:
        return self._inner.policy

    @property
    def programs(self) -> frozenset[str]:
        return self._inner.programs

    @property
    def infrastructure_error(self) -> InfrastructureError | None:
        return self._inner.infrastructure_error

    def fork(self) -> Sandbox:
        """An independent sandbox with the same settings and a copy of the files."""
        fork = object.__new__(Sandbox)
        fork._inner = block_on(self._inner.fork())
        return fork

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        block_on(self._inner.__aexit__(kind, *details))

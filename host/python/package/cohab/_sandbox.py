"""The host, the owner's handle on a sandbox, and its events."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal
from weakref import WeakSet

from . import _cohab
from ._calls import acquire, block_on, finish, finish_read, let_other_tasks_run
from ._errors import ForkedProcessError, InfrastructureError, InvalidError
from ._forward import Forward
from ._paths import PRECOMPILED, PROGRAMS
from ._values import AnyPath, Change, Event, Limits, Mount, Policy, Secret
from ._view import Shared, View, strings, variables


class Host:
    """The engine and the compiled programs. Sandboxes that name no host share one.

    `cache_dir` holds compiled code, `programs_dir` replaces the bundled programs, and `max_guests`
    is how many guests may live at once in all of its sandboxes. `dense` lets that be over 20,000
    on a stock kernel, but launches are slower and each guest gets a copy of its program's data.
    """

    def __init__(
        self,
        *,
        cache_dir: AnyPath | None = None,
        programs_dir: AnyPath | None = None,
        max_guests: int | None = None,
        dense: bool = False,
    ) -> None:
        programs_dir = programs_dir or os.environ.get("COHAB_PROGRAMS_DIR") or PROGRAMS
        self._native = _cohab.Host(programs_dir, PRECOMPILED, cache_dir, max_guests, dense)

    @functools.cached_property
    def bundled(self) -> frozenset[str]:
        """The names of the bundled programs."""
        return frozenset(self._native.bundled())


@functools.cache
def shared_host() -> Host:
    return Host()


class Events:
    """A sandbox's events, from when this was made. Iteration ends when the sandbox has closed."""

    def __init__(self, native: _cohab.Events) -> None:
        self._native = native

    def drain(self) -> list[Event]:
        """The events that have happened and were not yet delivered. It does not wait."""
        return [json.loads(line) for line in self._native.drain()]

    def __aiter__(self) -> Events:
        return self

    async def __anext__(self) -> Event:
        line = await finish_read(self._native.next())
        if line is None:
            raise StopAsyncIteration
        event: Event = json.loads(line)
        return event


class Sandbox(View):
    """Files and a network policy that guests share. It is also a view with no variables of its own.

    The workspace starts empty, as a copy of `files`, or is `dir` in place. There is no network
    unless `allow` has rules. `env` is for all guests, and guests may launch `programs` by name.

    With an `image` the sandbox starts from that image's files, and runs its native programs. It is
    "host", the path of a directory or an archive, or a registry's reference.

    `proxy` is the URL of an HTTP proxy that traffic leaves through, or "env" for that of this
    process. With `log_content`, events also hold arguments, messages and conversations. If traces
    are exported, the sandbox's span goes under `traceparent`.

    `async with` opens and closes it. If the block raises, guests are stopped at once.
    """

    def __init__(
        self,
        *,
        image: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        files: AnyPath | None = None,
        dir: AnyPath | None = None,
        mounts: Sequence[Mount] = (),
        allow: Sequence[str] = (),
        block: Sequence[str] = (),
        gate: Literal["per-connection", "per-agent"] = "per-connection",
        ca_files: Sequence[AnyPath] = (),
        proxy: str | None = None,
        secrets: Mapping[str, Secret] | None = None,
        limits: Limits | None = None,
        programs: Mapping[str, AnyPath] | None = None,
        log_content: bool = False,
        traceparent: str | None = None,
        host: Host | None = None,
    ) -> None:
        super().__init__(None)
        if files is not None and dir is not None:
            raise InvalidError("give `files` to copy a workspace or `dir` to use one, not both")
        self._host = host or shared_host()
        self._settings: _cohab._Settings = {
            "image": os.path.abspath(image) if isinstance(image, os.PathLike) else image,
            "env": variables(env),
            "files": files,
            "dir": dir,
            "mounts": [(mount.host, mount.guest, mount.read_only) for mount in mounts],
            "allow": strings("allow", allow),
            "block": strings("block", block),
            "gate": gate,
            "ca_files": strings("ca_files", ca_files),
            "proxy": proxy,
            "secrets": [
                (name, secret.value, strings("destinations", secret.destinations))
                for name, secret in (secrets or {}).items()
            ],
            "limits": {name: _limit(name, value) for name, value in (limits or {}).items()},
            "programs": dict(programs or ()),
            "log_content": log_content,
            "traceparent": traceparent,
        }

    async def open(self) -> Sandbox:
        """Creates the sandbox, unless that was done, and returns it."""
        if self._borrow is not None:
            return self
        creating = self._host._native.create(self._settings)

        def own(native: _cohab.Sandbox) -> Sandbox:
            if self._borrow is None:
                return self._own(native)
            # Another task opened it meanwhile.
            creating.cancel()
            return self

        return await acquire(creating, own)

    def _own(self, native: _cohab.Sandbox) -> Sandbox:
        _unclosed.add(native)
        self._borrow = native.view(), Shared(native)
        return self

    async def close(self, grace: float | None = None) -> None:
        """Waits for work under way, then ends idle agents and shells, and deletes its own files.

        After `grace` seconds, or if this is cancelled, guests that are still at work are stopped.
        """
        if self._borrow is None:
            return
        native = self._shared.sandbox
        try:
            if grace != 0:
                # A task that was just created has yet to ask for its work.
                await let_other_tasks_run()
                for shell in list(self._shared.shells):
                    shell._native.end_when_idle()
                await finish(native.settle(grace))
        finally:
            await finish(native.stop())
            _unclosed.discard(native)

    async def __aenter__(self) -> Sandbox:
        return await self.open()

    async def __aexit__(self, kind: type[BaseException] | None, *details: object) -> None:
        await self.close(None if kind is None else 0)

    if not TYPE_CHECKING:

        def __enter__(self, *exception: object) -> None:
            raise TypeError("use `async with cohab.Sandbox()` or `with cohab.blocking.Sandbox()`")

        __exit__ = __enter__

    @property
    def id(self) -> str:
        """What events and guests call this sandbox."""
        return self._shared.sandbox.id()

    @property
    def policy(self) -> Policy:
        """Its network rules, which never change."""
        return Policy(*self._shared.sandbox.policy())

    @property
    def programs(self) -> frozenset[str]:
        """The names that guests may launch: the bundled programs and the registered ones."""
        return self._host.bundled.union(self._settings["programs"])

    @property
    def infrastructure_error(self) -> InfrastructureError | None:
        """The first fault of the host in this sandbox. If there was one, do not score the work.

        A guest that a full host refused a launch or a descriptor may have carried on.
        """
        return self._shared.sandbox.infrastructure_error()

    def events(self) -> Events:
        """Subscribes to what happens from now on."""
        return Events(self._shared.sandbox.events())

    async def fork(self) -> Sandbox:
        """An open, independent sandbox with the same settings and a copy of the files."""
        fork = Sandbox(host=self._host)
        fork._settings = self._settings
        return await acquire(self._shared.sandbox.fork(), fork._own)

    async def snapshot(self, name: str | None = None) -> str:
        """Stores the files as an image, and returns its digest. `image=` takes that or `name`.

        Raises BusyError, which names them, if guests keep files open for writing.
        """
        return await finish(self._shared.sandbox.snapshot(name))

    async def forward(self, port: int) -> Forward:
        """Opens a port on the host's loopback that leads to `port` inside."""
        if not 0 < port < 65536:
            raise InvalidError(f"port {port} is not from 1 to 65535")
        shared = self._shared
        return await acquire(shared.sandbox.forward(port), lambda it: Forward(it, shared))

    async def reset(self) -> None:
        """Puts the files back as they were at first. Raises BusyError if any guest is live."""
        await finish(self._shared.sandbox.reset())

    async def changes(self) -> list[Change]:
        """What differs in the workspace from when it was created."""
        return [Change(*change) for change in await finish(self._shared.sandbox.changes())]


def _limit(name: str, value: object) -> str:
    return f"{value:.9f}s" if name == "timeout" and isinstance(value, int | float) else str(value)


_unclosed: WeakSet[_cohab.Sandbox] = WeakSet()


@atexit.register
def _at_exit() -> None:
    # After `os.fork` they are the parent's to close.
    with contextlib.suppress(ForkedProcessError):
        for sandbox in list(_unclosed):
            block_on(finish(sandbox.stop()))
    _cohab.finish_traces()

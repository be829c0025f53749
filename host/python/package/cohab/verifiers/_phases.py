"""Changes a runtime's network policy by going on in a new sandbox, from a snapshot of the last."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable

from verifiers.v1.errors import SandboxError

from .._container import Container
from .._sandbox import Sandbox
from .._values import Policy
from . import _snapshots


class Phases:
    """Lends the current container, and replaces it only while nothing would be lost."""

    def __init__(
        self, container: Container, policy: Policy, create: Callable[[Policy, str], Sandbox]
    ) -> None:
        self.container = container
        self.policy = policy
        self._guests: list[tuple[str, Callable[[], bool]]] = []
        self._snapshots: list[str] = []
        self._create = create
        self._changing = asyncio.Lock()
        self._calls = 0
        self._idle = asyncio.Event()
        self._idle.set()

    @contextlib.asynccontextmanager
    async def use(self) -> AsyncIterator[Container]:
        async with self._changing:
            self._calls += 1
            self._idle.clear()
        try:
            yield self.container
        finally:
            self._calls -= 1
            if self._calls == 0:
                self._idle.set()

    def keep(self, name: str, is_needed: Callable[[], bool]) -> None:
        """Notes a guest that outlasts the call that launched it."""
        self._guests = [*(guest for guest in self._guests if guest[1]()), (name, is_needed)]

    async def enter(self, policy: Policy, *, after_calls: bool) -> list[str]:
        """Goes on under `policy`, or else returns the names of what that would lose.

        With `after_calls` it waits for the calls under way, which otherwise count as lost.
        """
        async with self._changing:
            if policy == self.policy:
                return []
            if after_calls and not self._residents():
                await self._idle.wait()
            # Under `per-agent` a command would wait for these, so the processes are listed last.
            lost = self._residents() or ["a running command"] * bool(self._calls)
            if lost := lost or await self.container.processes():
                return lost
            last = self.container.sandbox
            self._snapshots.append(await _snapshots.take(last))
            sandbox = await self._create(policy, self._snapshots[-1]).open()
            self.container = dataclasses.replace(self.container, sandbox=sandbox)
            self.policy = policy
            await last.close(grace=0)
            return []

    async def require(self, policy: Policy, *, after_calls: bool) -> None:
        if lost := await self.enter(policy, after_calls=after_calls):
            advice = "; `setup_allow = []` keeps set-up in the rollout's sandbox" * after_calls
            raise SandboxError(
                "another network policy needs a new sandbox, which would lose: "
                f"{', '.join(sorted(set(lost)))}{advice}"
            )

    async def close(self) -> None:
        await self.container.sandbox.close(grace=0)
        async with self._changing:
            # A change that was under way has left another.
            await self.container.sandbox.close(grace=0)
            if self._snapshots:
                # These handles would keep the last snapshot in the store.
                self.container.sandbox._borrow = None
                self._guests.clear()
                names, self._snapshots = self._snapshots, []
                await _snapshots.remove(names)

    def _residents(self) -> list[str]:
        shared = self.container.sandbox._shared
        return [
            *(name for name, is_needed in self._guests if is_needed()),
            *(f"the published agent {name}" for name in shared.published),
            *("an exposed port" for _ in shared.forwards),
        ]

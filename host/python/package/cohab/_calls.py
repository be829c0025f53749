"""Waits for the native module's calls, on an event loop or by blocking."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Coroutine
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from . import _cohab

T = TypeVar("T")

is_blocking: ContextVar[bool] = ContextVar("cohab.is_blocking", default=False)

caller: ContextVar[_cohab.Caller | None] = ContextVar("cohab.caller", default=None)
"""Set while a published function runs."""


async def finish(call: _cohab.Call[T], guest: _cohab.Stopper | None = None) -> T:
    """The result of `call`. An interruption drops the call, and Ctrl-C stops `guest` too."""
    try:
        call.start(caller.get())
        if is_blocking.get():
            call.wait()
        else:
            loop = asyncio.get_running_loop()
            bell = _bells.get(loop) or _bells.setdefault(loop, _Bell(loop))
            key = id(call)
            while not call.poll(bell.native, key):
                bell.waiting[key] = rung = loop.create_future()
                try:
                    await rung
                finally:
                    del bell.waiting[key]
        return call.result()
    except KeyboardInterrupt:
        if guest is not None:
            guest.stop()
        raise
    finally:
        call.cancel()


async def finish_read(call: _cohab.Call[T], guest: _cohab.Stopper | None = None) -> T:
    """As `finish`, for a stream. One that is always ready must not starve the event loop."""
    if next(_reads) % 64 == 0:
        await let_other_tasks_run()
    return await finish(call, guest)


_reads = itertools.count()


async def let_other_tasks_run() -> None:
    if not is_blocking.get():
        await asyncio.sleep(0)


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs one of this package's coroutines to its end. It needs no event loop."""
    token = is_blocking.set(True)
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        is_blocking.reset(token)
    raise AssertionError("a blocking call waited for an event loop")


class _Bell:
    """Resumes the coroutines of one event loop when their calls can go on."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.native = _cohab.Bell()
        self.waiting: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self.native.fileno(), self._answer)

    def _answer(self) -> None:
        for key in self.native.take():
            rung = self.waiting.get(key)
            if rung is not None and not rung.done():
                rung.set_result(None)


_bells: WeakKeyDictionary[asyncio.AbstractEventLoop, _Bell] = WeakKeyDictionary()


def stop_if_task_is_cancelled(guest: _cohab.Stopper) -> None:
    """Ties `guest` to the current task, if there is one."""
    task = None if is_blocking.get() else asyncio.current_task()
    if task is None:
        return
    if task not in _launched:
        _launched[task] = _Launched()
        task.add_done_callback(_launched[task].task_done)
    _launched[task].add(guest)


class _Launched:
    """The guests that one task has launched."""

    def __init__(self) -> None:
        self._guests: list[_cohab.Stopper] = []
        self._prune_at = 64

    def add(self, guest: _cohab.Stopper) -> None:
        self._guests.append(guest)
        if len(self._guests) > self._prune_at:
            self._guests = [guest for guest in self._guests if not guest.spent()]
            self._prune_at = 64 + 2 * len(self._guests)

    def task_done(self, task: asyncio.Task[Any]) -> None:
        if task.cancelled():
            for guest in self._guests:
                guest.stop()


_launched: WeakKeyDictionary[asyncio.Task[Any], _Launched] = WeakKeyDictionary()

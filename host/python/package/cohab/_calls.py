"""Waits for the native module's calls, on an event loop or by blocking."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Coroutine
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from . import _cohab

T = TypeVar("T")
W = TypeVar("W")

caller: ContextVar[_cohab.Caller | None] = ContextVar("cohab.caller", default=None)
"""Set while a published function runs."""

_blocking_calls: ContextVar[list[_cohab.Call[Any]] | None] = ContextVar(
    "cohab.blocking_calls", default=None
)
"""Inside `block_on`, the calls that it has made."""


def is_blocking() -> bool:
    return _blocking_calls.get() is not None


async def finish(
    call: _cohab.Call[T], guest: _cohab.Stopper | None = None, *, nested: bool = True
) -> T:
    """The result of `call`. An interruption cancels the call, and Ctrl-C stops `guest` too.

    Inside a published function, a `nested` call works for the guest that sent the message.
    """
    try:
        call.start(caller.get() if nested else None)
        if (made := _blocking_calls.get()) is not None:
            made.append(call)
            call.wait()
        else:
            loop = asyncio.get_running_loop()
            waiters = _waiters.get(loop) or _waiters.setdefault(loop, _Waiters(loop))
            key = id(call)
            while not call.poll(waiters.notifier, key):
                waiters.futures[key] = woken = loop.create_future()
                try:
                    await woken
                finally:
                    del waiters.futures[key]
        return call.result()
    except BaseException as error:
        call.cancel()
        if guest is not None and isinstance(error, KeyboardInterrupt):
            guest.stop()
        raise


async def acquire(call: _cohab.Call[T], wrap: Callable[[T], W], *, nested: bool = True) -> W:
    """`wrap` of the handle that `call` makes. Unless this returns, what it started is stopped.

    Every method that gives out a sandbox, a process or an agent ends with this.
    """
    try:
        return wrap(await finish(call, nested=nested))
    except BaseException:
        call.cancel()
        raise


async def finish_read(call: _cohab.Call[T], guest: _cohab.Stopper | None = None) -> T:
    """As `finish`, for a stream. One that is always ready must not starve the event loop."""
    if next(_reads) % 64 == 0:
        await let_other_tasks_run()
    return await finish(call, guest)


_reads = itertools.count()


async def let_other_tasks_run() -> None:
    if not is_blocking():
        await asyncio.sleep(0)


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs one of this package's coroutines to its end. It needs no event loop."""
    return block_into(coroutine, lambda result: result)


def block_into(coroutine: Coroutine[Any, Any, T], wrap: Callable[[T], W]) -> W:
    """`wrap` of the coroutine's result. Unless this returns, the handles that it made are stopped.

    Ctrl-C can raise at the start of any function, so a caller must call none on the result.
    """
    made: list[_cohab.Call[Any]] = []
    try:
        # A context of its own needs no resetting, which Ctrl-C could skip.
        return wrap(copy_context().run(_run_blocking, coroutine, made))
    except BaseException:
        for call in made:
            call.cancel()
        coroutine.close()
        raise


def _run_blocking(coroutine: Coroutine[Any, Any, T], made: list[_cohab.Call[Any]]) -> T:
    _blocking_calls.set(made)
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking call waited for an event loop")


class _Waiters:
    """Resumes the coroutines of one event loop when their calls can go on."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.notifier = _cohab.Notifier()
        self.futures: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self.notifier.fileno(), self._wake)

    def _wake(self) -> None:
        for key in self.notifier.take():
            future = self.futures.get(key)
            if future is not None and not future.done():
                future.set_result(None)


_waiters: WeakKeyDictionary[asyncio.AbstractEventLoop, _Waiters] = WeakKeyDictionary()

"""`asyncio` in a process with one thread."""

import asyncio
import signal
from collections.abc import Callable
from importlib import import_module
from typing import Any

from cohab_python.patching import replace

_run_in_executor: Any = asyncio.BaseEventLoop.run_in_executor


def _nothing_to_wake(self: object) -> None:
    """The wake-up socket serves other threads and signals, and there are neither."""


def run_in_executor(
    self: asyncio.BaseEventLoop, executor: object, func: Callable[..., object], *args: object
) -> Any:
    """The default executor, which name lookup needs, makes the call on the loop itself."""
    if executor is not None:
        return _run_in_executor(self, executor, func, *args)
    future = self.create_future()

    def settle(method: Callable[[Any], None], outcome: object) -> None:
        if not future.done():
            method(outcome)

    def call() -> None:
        if future.cancelled():
            return
        # Deliver the outcome by a timer, so that a timeout that expired during the call fires
        # first.
        try:
            result = func(*args)
        except Exception as error:
            self.call_later(0, settle, future.set_exception, error)
        else:
            self.call_later(0, settle, future.set_result, result)

    self.call_soon(call)
    return future


def add_signal_handler(self: object, sig: signal.Signals, *callback: object) -> None:
    raise NotImplementedError("WASI has no signals")


def install() -> None:
    # This module of componentize-py sets a running loop on import, for exports that are async.
    import_module("componentize_py_async_support.futures")
    import_module("componentize_py_async_support.streams")
    asyncio._set_running_loop(None)
    replace(vars(asyncio.events)["_get_event_loop_policy"]()._local, _loop=None)
    replace(
        asyncio.SelectorEventLoop,
        _make_self_pipe=_nothing_to_wake,
        _close_self_pipe=_nothing_to_wake,
        _write_to_self=_nothing_to_wake,
        add_signal_handler=add_signal_handler,
        run_in_executor=run_in_executor,
    )

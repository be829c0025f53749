"""Answers an agent's messages with a Python function."""

from __future__ import annotations

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import Context, copy_context
from typing import TypeAlias

from . import _cohab
from ._calls import caller, finish, is_blocking
from ._values import Message

Function: TypeAlias = Callable[[Message], str | Awaitable[str]]

_log = logging.getLogger("cohab")

# An event loop holds its tasks only weakly.
_serving: set[asyncio.Task[None]] = set()


def serve_in_background(inbox: _cohab.Inbox, function: Function) -> None:
    """Serves on this event loop or, for a blocking caller, on one in a thread of its own."""
    if is_blocking():
        # Use an empty context: in the inherited one, calls would block the new event loop.
        arguments = [lambda: asyncio.run(_serve(inbox, function))]
        threading.Thread(target=Context().run, args=arguments, name="cohab", daemon=True).start()
    else:
        task = asyncio.create_task(_serve(inbox, function))
        _serving.add(task)
        task.add_done_callback(_serving.discard)


async def _serve(inbox: _cohab.Inbox, function: Function) -> None:
    caller.set(None)
    answering: asyncio.Task[None] | None = None
    # An agent answers one message at a time, so with a thread of its own no call ever queues.
    # The thread starts on first use.
    thread = ThreadPoolExecutor(1, "cohab-function")
    try:
        while (request := await finish(inbox.next())) is not None:
            answering = asyncio.create_task(_answer(request, function, thread))
    finally:
        # A task that is still running here belongs to an agent that timed out or was stopped.
        if answering is not None:
            answering.cancel()
        thread.shutdown(wait=False)


async def _answer(request: _cohab.Request, function: Function, thread: Executor) -> None:
    caller.set(request.caller())
    message = Message(request.text)
    message.sender = request.sender
    try:
        reply: object
        if inspect.iscoroutinefunction(function):
            reply = function(message)
        else:
            loop, context = asyncio.get_running_loop(), copy_context()
            reply = await loop.run_in_executor(thread, context.run, _call, function, message)
        if inspect.isawaitable(reply):
            reply = await reply
        if not isinstance(reply, str):
            raise TypeError(f"the function returned {type(reply).__name__}, not str")
        request.answer(reply, True)
    except Exception as error:
        _log.info("a published function raised", exc_info=True)
        text = f"{type(error).__name__}: {error}"
        request.answer(text.encode(errors="backslashreplace").decode(), False)
    finally:
        request.answer("the Python function was cancelled", False)


def _call(function: Function, message: Message) -> object:
    try:
        return function(message)
    except StopIteration as stop:
        # A future cannot carry this exception, and would stay pending.
        raise RuntimeError("the function raised StopIteration") from stop

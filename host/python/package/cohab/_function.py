"""Answers an agent's messages with a Python function."""

from __future__ import annotations

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable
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
    serving = _serve(inbox, function)
    if is_blocking.get():
        threading.Thread(target=asyncio.run, args=[serving], name="cohab", daemon=True).start()
    else:
        task = asyncio.create_task(serving)
        _serving.add(task)
        task.add_done_callback(_serving.discard)


async def _serve(inbox: _cohab.Inbox, function: Function) -> None:
    caller.set(None)
    answering: asyncio.Task[None] | None = None
    while True:
        try:
            request = await finish(inbox.next())
        finally:
            # If it is still running, the agent has timed out or was stopped.
            if answering is not None:
                answering.cancel()
        if request is None:
            return
        answering = asyncio.create_task(_answer(request, function))


async def _answer(request: _cohab.Request, function: Function) -> None:
    caller.set(request.caller())
    message = Message(request.text)
    message.sender = request.sender
    try:
        reply: object
        if inspect.iscoroutinefunction(function):
            reply = function(message)
        else:
            reply = await asyncio.to_thread(_call, function, message)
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

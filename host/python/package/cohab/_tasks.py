"""Stops the guests that a task launched when that task is cancelled."""

from __future__ import annotations

import asyncio
from typing import Any
from weakref import WeakKeyDictionary

from . import _cohab
from ._calls import is_blocking


def tie_to_task(guest: _cohab.Stopper) -> None:
    """Stops `guest` if the current task, where there is one, ends cancelled."""
    task = None if is_blocking() else asyncio.current_task()
    if task is None:
        return
    if task not in _launched:
        _launched[task] = _Launched()
        task.add_done_callback(_launched[task].task_done)
    _launched[task].add(guest)


def untie_from_task(guest: _cohab.Stopper) -> None:
    """Lets `guest`, which the current task launched, outlive that task's cancellation."""
    if (task := asyncio.current_task()) is not None:
        _launched[task].guests.discard(guest)


class _Launched:
    """The guests that one task has launched."""

    def __init__(self) -> None:
        self.guests: set[_cohab.Stopper] = set()
        self._prune_at = 64

    def add(self, guest: _cohab.Stopper) -> None:
        self.guests.add(guest)
        if len(self.guests) > self._prune_at:
            self.guests = {guest for guest in self.guests if not guest.is_gone()}
            self._prune_at = 64 + 2 * len(self.guests)

    def task_done(self, task: asyncio.Task[Any]) -> None:
        if task.cancelled():
            for guest in self.guests:
                guest.stop()


_launched: WeakKeyDictionary[asyncio.Task[Any], _Launched] = WeakKeyDictionary()

"""The one place where this process waits for the host, and what goes on meanwhile."""

import time
from collections.abc import Sequence
from typing import Protocol

from wit_world.imports import monotonic_clock, poll

from cohab_python.resources import drop

_LONGEST_WAIT = 365 * 24 * 3600.0


class Source(Protocol):
    def subscribe(self) -> poll.Pollable: ...


class Chore(Source, Protocol):
    def step(self) -> bool:
        """Does some work without blocking. Returns whether more may be ready at once."""


# Work that an operating system would do in the background.
chores: list[Chore] = []


def wait(sources: Sequence[Source], timeout: float | None = None) -> list[int]:
    """The positions of the sources that are ready, or none once the timeout has passed."""
    deadline = time.monotonic() + (_LONGEST_WAIT if timeout is None else timeout)
    while True:
        pending = list(chores)
        left = min(max(deadline - time.monotonic(), 0), _LONGEST_WAIT)
        pollables = []
        try:
            for source in (*sources, *pending):
                pollables.append(source.subscribe())
            if timeout is not None or not pollables:
                pollables.append(monotonic_clock.subscribe_duration(int(left * 1e9)))
            ready = poll.poll(pollables)
        finally:
            for pollable in pollables:
                drop(pollable)
        for position, chore in enumerate(pending, len(sources)):
            if position in ready:
                chore.step()
        found = [position for position in ready if position < len(sources)]
        if found or time.monotonic() >= deadline:
            return found

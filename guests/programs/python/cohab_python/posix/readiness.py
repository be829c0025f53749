"""`select` and `sleep` that know the descriptor table, and run background work as they wait."""

import select
import time
from collections.abc import Iterable
from typing import Any

from cohab_python import waiting
from cohab_python.patching import replace_builtins
from cohab_python.posix import descriptors
from cohab_python.posix.channels import File

_select = select.select
_sleep = time.sleep

# The C library waits for sockets and the host for streams, so a wait for both alternates between
# them at this interval, in seconds.
_TURN = 0.002

_Lists = tuple[list[Any], list[Any], list[Any]]


def _select_any(
    rlist: Iterable[Any], wlist: Iterable[Any], xlist: Iterable[Any], timeout: float | None = None
) -> _Lists:
    if timeout is not None and timeout < 0:
        raise ValueError("timeout must be non-negative")
    ready: _Lists = ([], [], [])
    native: _Lists = ([], [], [])
    sources, watchers = [], []
    for side, files in enumerate((rlist, wlist)):
        for file in files:
            fd = file if isinstance(file, int) else file.fileno()
            if not descriptors.is_ours(fd):
                native[side].append(file)
            elif isinstance(channel := descriptors.channel(fd), File):
                ready[side].append(file)
                timeout = 0
            elif source := channel.source(writing=side == 1):
                sources.append(source)
                watchers.append((side, file))
    if any(native) and not (sources or waiting.chores or any(ready)):
        return _select(*native, timeout)

    deadline = None if timeout is None else time.monotonic() + timeout
    while True:
        left = None if deadline is None else max(deadline - time.monotonic(), 0)
        if any(native):
            turn = _TURN if left is None else min(left, _TURN)
            for side, files in enumerate(_select(*native, turn)):
                ready[side].extend(files)
        for position in waiting.wait(sources, 0 if any(native) else left):
            side, file = watchers[position]
            ready[side].append(file)
        if any(ready) or left == 0 or not any(native):
            return ready


def sleep(seconds: float, /) -> None:
    if waiting.chores and seconds >= 0:
        waiting.wait([], seconds)
    else:
        _sleep(seconds)


def install() -> None:
    replace_builtins(select, select=_select_any)
    replace_builtins(time, sleep=sleep)
    # `poll` cannot see the descriptor table. Without it, callers fall back on `select`.
    del select.poll

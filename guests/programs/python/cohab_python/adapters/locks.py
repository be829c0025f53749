"""Waiting for another thread, in a process that has one.

In the C library a wait with a timeout returns at once, and one without a timeout traps.
"""

import _thread
import queue
import threading
import time

from cohab_python.patching import replace


def _wait_for_nobody(waiter: object, timeout: float | None = None) -> bool:
    if timeout is None:
        raise RuntimeError("this would wait for ever: WASI has no threads that could end the wait")
    time.sleep(max(timeout, 0))
    return False


class Lock:
    """Wraps `_thread.lock`, which cannot be subclassed."""

    __slots__ = ("__weakref__", "_lock")
    __module__ = "threading"

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if blocking and self._lock.locked() and (timeout == -1 or timeout >= 0):
            return _wait_for_nobody(self, None if timeout == -1 else timeout)
        return self._lock.acquire(blocking, timeout)

    __enter__ = acquire

    def release(self) -> None:
        self._lock.release()

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def locked(self) -> bool:
        return self._lock.locked()

    def __repr__(self) -> str:
        return repr(self._lock)


def install() -> None:
    # Events, semaphores, queues and futures all wait on a condition.
    replace(threading.Condition, wait=_wait_for_nobody)
    replace(threading, Lock=Lock)
    replace(queue, SimpleQueue=vars(queue)["_PySimpleQueue"])

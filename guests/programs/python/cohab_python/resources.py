"""The lifetime of the host's resources.

The bindings drop a resource when it is collected, or at exit, in no particular order, and the host
traps a guest that drops a parent before its child. So a resource that outlives one call is held
here until its owner drops it.
"""

from typing import Any, TypeVar

_Resource = TypeVar("_Resource")

_held: set[object] = set()


def hold(resource: _Resource) -> _Resource:
    _held.add(resource)
    vars(resource)["finalizer"].atexit = False
    return resource


def release(resource: _Resource) -> _Resource:
    """Lets go of a resource that is about to be given to the host."""
    _held.discard(resource)
    return resource


def drop(resource: Any) -> None:
    release(resource).__exit__(None, None, None)

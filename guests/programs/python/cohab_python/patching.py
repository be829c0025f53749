"""Replacing parts of the standard library."""

from collections.abc import Callable
from types import ModuleType
from typing import Any


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """A function that, like one written in C, never becomes a method, and pickles by name."""

    def __get__(self, instance: object, owner: type | None = None) -> "_Builtin":
        return self

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<built-in function {self.__name__}>"


def replace(target: object, **members: object) -> None:
    for name, member in members.items():
        setattr(target, name, member)


def replace_builtins(module: ModuleType, **functions: Callable[..., Any]) -> None:
    for name, function in functions.items():
        builtin = _Builtin(function)
        replace(builtin, __name__=name, __qualname__=name, __module__=module.__name__)
        setattr(module, name, builtin)

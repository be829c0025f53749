"""Changing parts of the standard library. A change that no longer fits it fails the build."""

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
        if not hasattr(target, name):
            raise AttributeError(f"{target!r} has no {name} to replace")
        setattr(target, name, member)


def add(target: object, **members: object) -> None:
    for name, member in members.items():
        if hasattr(target, name):
            raise AttributeError(f"{target!r} already has {name}")
        setattr(target, name, member)


def _builtins(module: ModuleType, functions: dict[str, Callable[..., Any]]) -> dict[str, _Builtin]:
    builtins = {name: _Builtin(function) for name, function in functions.items()}
    for name, builtin in builtins.items():
        vars(builtin).update(__name__=name, __qualname__=name, __module__=module.__name__)
    return builtins


def replace_builtins(module: ModuleType, **functions: Callable[..., Any]) -> None:
    replace(module, **_builtins(module, functions))


def add_builtins(module: ModuleType, **functions: Callable[..., Any]) -> None:
    add(module, **_builtins(module, functions))

"""Finds the bundled pip, and adapts a module as it is imported, whichever copy that is."""

import functools
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from cohab_python import library

# Takes the module, and a function that runs the module's code.
Adapter = Callable[[Any, Callable[[], None]], None]

_adapters: dict[str, Adapter] = {}


def adapt(name: str, adapter: Adapter, *, relying_on: str) -> None:
    """The build fails if the bundled copy of the module lacks the text that is relied on."""
    if name.startswith("pip."):
        path = f"{library.BUNDLED}/{name.replace('.', '/')}.py"
        if relying_on not in library.Entry(path).read_text("utf-8"):
            raise AttributeError(f"{name} has no {relying_on} to adapt")
    _adapters[name] = adapter


def wrap(name: str, member: str, wrapper: Callable[..., Any]) -> None:
    """Makes a function or method call `wrapper(original, ...)`, in versions that have it."""
    *owners, function = member.split(".")

    def adapter(module: ModuleType, run: Callable[[], None]) -> None:
        run()
        try:
            owner = functools.reduce(getattr, owners, module)
            original = getattr(owner, function)
        except AttributeError:
            return
        wrapped = functools.wraps(original)(lambda *args, **kw: wrapper(original, *args, **kw))
        setattr(owner, function, wrapped)

    adapt(name, adapter, relying_on=f"def {function}(")


class _Loader:
    """Takes the place of a module's own loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        _adapters[self._spec.name](module, lambda: self._loader.exec_module(module))


class Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "pip":
            # An installed pip comes before the bundled one, so `pip install --upgrade pip` works.
            return PathFinder.find_spec(name, [*sys.path, library.BUNDLED])
        spec = PathFinder.find_spec(name, path) if name in _adapters else None
        if spec and spec.loader:
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


def install() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), Finder)

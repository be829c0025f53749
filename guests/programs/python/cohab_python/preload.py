"""Imports the common modules before the snapshot, so that a run imports them almost for free.

They then wait outside `sys.modules`, and an `import` reaches them by the ordinary search. So a
user's own `random.py` or `email/` still comes first, as it does in any other Python.
"""

import builtins
import gc
import os
import sys

from cohab_python import library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_COMMON = """
    __future__ _colorize _strptime argparse ast asyncio base64 bisect calendar collections.abc
    concurrent.futures configparser contextlib copy csv dataclasses datetime decimal difflib
    doctest encodings.ascii encodings.idna encodings.latin_1 encodings.utf_8_sig enum fnmatch
    fractions functools glob gzip hashlib heapq hmac html importlib.metadata importlib.resources
    importlib.util inspect json linecache locale logging operator pathlib pickle pkgutil platform
    pprint queue random re runpy secrets shlex shutil sqlite3 statistics string struct subprocess
    tarfile tempfile textwrap threading tomllib traceback typing unittest unittest.mock
    urllib.request uuid warnings xml.etree.ElementTree zipfile
"""

_imports: dict[str, set[str]] = {}
_at_start = set(sys.modules)
_resident: set[str] = set()
_running = False

_MOST_FILLERS = 50_000
_LONG_ROW = 2000
_filling: list[object] = []

# What a module must redo in each run, when it is first imported.
refresh: "dict[str, Callable[[], None]]" = {}


class recording:
    """Notes which modules import which."""

    def __enter__(self) -> None:
        self._import = builtins.__import__
        builtins.__import__ = self._record

    def __exit__(self, *error: object) -> None:
        builtins.__import__ = self._import

    def _record(
        self,
        name: str,
        globals: "Any" = None,
        locals: "Any" = None,
        fromlist: "Any" = (),
        level: int = 0,
    ) -> "ModuleType":
        module = self._import(name, globals, locals, fromlist, level)
        target = module.__name__ if level else name
        imported = _imports.setdefault((globals or {}).get("__name__", ""), set())
        imported.update([target], (f"{target}.{member}" for member in fromlist or ()))
        return module


def import_common_modules() -> None:
    for name in _COMMON.split():
        __import__(name)


class _Parked(library.Loader):
    """Returns a preloaded module, along with the modules that importing it would have imported."""

    def __init__(self, module: "ModuleType", brings: "dict[str, ModuleType]") -> None:
        super().__init__(str(module.__file__))
        self._module = module
        self._brings = brings

    def create_module(self, spec: "ModuleSpec") -> "ModuleType":
        return self._module

    def exec_module(self, module: "ModuleType") -> None:
        if not _running:
            return
        missing = [name for name in self._brings if name not in sys.modules]
        hidden = _names_before_library() if missing else ()
        for name in missing:
            if name.partition(".")[0] not in hidden:
                sys.modules[name] = self._brings[name]
        for name in [name for name in refresh if name in self._brings]:
            refresh.pop(name)()


def _names_before_library() -> set[str]:
    names = set()
    for directory in sys.path:
        if directory == library.ROOT:
            break
        try:
            names.update(os.listdir(directory or "."))
        except OSError:
            continue
    return {name.removesuffix(".py") for name in names}


def _closure(name: str, modules: "dict[str, ModuleType]") -> "dict[str, ModuleType]":
    found = {}
    pending = [name]
    while pending:
        name = pending.pop()
        if name in modules and name not in found:
            found[name] = modules[name]
            pending += [name.rpartition(".")[0], *_imports.get(name, ())]
    return found


def _fill_holes() -> None:
    """Fills the heap's small gaps, each of which would make a run copy a page when it is used.

    The allocator takes the smallest gap first, so a long run of adjacent objects means that no gap
    is left.
    """
    _filling.extend([None] * _MOST_FILLERS)
    neighbours = previous = 0
    for slot in range(_MOST_FILLERS):
        _filling[slot] = object()
        address = id(_filling[slot])
        neighbours = neighbours + 1 if 0 < address - previous <= 64 else 0
        previous = address
        if neighbours == _LONG_ROW:
            return


def park() -> None:
    """The last step before the snapshot."""
    parked = {
        name: module
        for name, module in sys.modules.items()
        if name not in _at_start
        and isinstance(getattr(module, "__loader__", None), library.Loader)
        and not name.startswith("encodings.")
    }
    for name, module in parked.items():
        loader = _Parked(module, _closure(name, parked))
        library.ready_made[loader.path] = loader
    for name in parked:
        del sys.modules[name]
    _resident.update(sys.modules)
    sys.path[:] = [library.ROOT]
    sys.path_importer_cache.clear()
    # A collection that visited these objects would give each run its own copy of their pages.
    gc.collect()
    _fill_holes()
    gc.freeze()


def begin_run() -> None:
    """Forgets the few modules that componentize-py imported for itself after `park`."""
    global _running
    _running = True
    while (name := next(reversed(sys.modules))) not in _resident:
        del sys.modules[name]


def imported_by_run() -> list[str]:
    """The modules that this run imported, latest first."""
    names = []
    for name in reversed(sys.modules):
        if name in _resident:
            break
        names.append(name)
    return names

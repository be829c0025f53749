"""The standard library, kept compressed in memory so that it needs no files in the sandbox.

This module runs before the library is in place, so it imports only what is built in or frozen.
"""

import encodings
import io
import marshal
import os
import sys
import zlib
from _frozen_importlib import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType, ModuleType

# pip installs below it, in the workspace. The dot keeps pytest and setuptools from looking inside.
PREFIX = "/.python"
# Where the files seem to be, and where `sysconfig` says that they are.
ROOT = f"{PREFIX}/lib/python{sys.version_info.major}.{sys.version_info.minor}"
# Holds pip, and is not on `sys.path`.
BUNDLED = f"{PREFIX}/lib/bundled"

# These cannot work under WASI, or are not part of the library proper.
_LEFT_OUT = {
    "__pycache__",
    "config-3.14-wasm32-wasi",
    "ctypes",
    "curses",
    "ensurepip",
    "idlelib",
    "site-packages",
    "tkinter",
    "turtle.py",
    "turtledemo",
}

_files: dict[str, bytes] = {}
_bytecode: dict[str, bytes] = {}
_directories: dict[str, list[str]] = {}

# Modules that were imported before the snapshot, by path. See `preload`.
ready_made: dict[str, "Loader"] = {}


def _read(path: str) -> bytes:
    if path not in _files:
        raise FileNotFoundError(f"Python's library has no file {path}")
    return zlib.decompress(_files[path])


class Entry:
    """A file or directory, as `importlib.resources` sees it."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.name = os.path.basename(path)

    def is_dir(self) -> bool:
        return self._path in _directories

    def is_file(self) -> bool:
        return self._path in _files

    def iterdir(self) -> "Iterator[Entry]":
        return map(self.joinpath, _directories[self._path])

    def joinpath(self, *names: str) -> "Entry":
        return Entry(os.path.join(self._path, *names))

    __truediv__ = joinpath

    def read_bytes(self) -> bytes:
        return _read(self._path)

    def read_text(self, encoding: str | None = None, errors: str | None = None) -> str:
        return io.TextIOWrapper(io.BytesIO(self.read_bytes()), encoding, errors).read()

    def open(
        self, mode: str = "r", encoding: str | None = None, errors: str | None = None
    ) -> io.IOBase:
        if "b" in mode:
            return io.BytesIO(self.read_bytes())
        return io.StringIO(self.read_text(encoding, errors))


class Loader:
    """Loads one module, and gives tracebacks and `inspect` its source."""

    def __init__(self, path: str) -> None:
        self.path = path

    def create_module(self, spec: ModuleSpec) -> "ModuleType | None":
        return None

    def exec_module(self, module: "ModuleType") -> None:
        exec(self.get_code(module.__name__), vars(module))

    def get_code(self, name: str) -> "CodeType":
        code: CodeType = marshal.loads(zlib.decompress(_bytecode[self.path]))
        return code

    def get_source(self, name: str) -> str:
        return _read(self.path).decode()

    def get_data(self, path: str) -> bytes:
        return _read(path)

    def get_resource_reader(self, name: str) -> "Loader":
        return self

    def files(self) -> Entry:
        return Entry(os.path.dirname(self.path))


class Finder:
    """The path entry finder for one directory. The class is its own path hook."""

    def __init__(self, directory: str) -> None:
        if directory not in _directories:
            raise ImportError("not a directory of the standard library", path=directory)
        self._directory = directory

    def find_spec(self, name: str, target: "ModuleType | None" = None) -> ModuleSpec | None:
        stem = f"{self._directory}/{name.rpartition('.')[2]}"
        path = f"{stem}/__init__.py" if stem in _directories else f"{stem}.py"
        if path not in _bytecode:
            return None
        # The type stubs ask for a subclass of `importlib.abc.Loader`, which is slow to import.
        spec = ModuleSpec(name, ready_made.get(path) or Loader(path), origin=path)  # type: ignore[arg-type]
        spec.has_location = True
        if stem in _directories:
            spec.submodule_search_locations = [stem]
        return spec

    def iter_modules(self, prefix: str = "") -> "Iterator[tuple[str, bool]]":
        """For `pkgutil`: each module's name, and whether it is a package."""
        for entry in _directories[self._directory]:
            name = entry.removesuffix(".py")
            if name != "__init__" and self.find_spec(name):
                yield prefix + name, name == entry


def _pack(source: str, path: str) -> None:
    if os.path.isdir(source):
        names = set(os.listdir(source)) - _LEFT_OUT
        _directories[path] = sorted(name for name in names if not name.endswith(".exe"))
        for name in _directories[path]:
            _pack(f"{source}/{name}", f"{path}/{name}")
        return
    with open(source, "rb") as file:
        content = file.read()
    _files[path] = zlib.compress(content)
    if path.endswith(".py"):
        _bytecode[path] = zlib.compress(marshal.dumps(compile(content, path, "exec")))


def install() -> None:
    """Packs the library that componentize-py mounts for the build, and imports from the pack."""
    _pack(sys.prefix, ROOT)
    beside_us = os.path.dirname(os.path.dirname(__file__))
    _pack(f"{beside_us}/bundled", BUNDLED)
    # `zoneinfo` falls back on this package when the system has no time zones.
    _pack(f"{beside_us}/tzdata", f"{ROOT}/tzdata")
    sys.path_hooks.insert(0, Finder)
    sys.path_importer_cache.clear()
    sys.path[sys.path.index(sys.prefix)] = ROOT
    encodings.__path__[:] = [f"{ROOT}/encodings"]
    # The frozen modules were given their paths before this one ran.
    old_root, vars(sys)["_stdlib_dir"] = vars(sys)["_stdlib_dir"], ROOT
    for module in sys.modules.values():
        if (path := vars(module).get("__file__") or "").startswith(old_root):
            module.__file__ = ROOT + path.removeprefix(old_root)
    sys.prefix = sys.exec_prefix = sys.base_prefix = sys.base_exec_prefix = PREFIX

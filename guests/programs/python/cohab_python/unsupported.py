"""Explanations for what WASI rules out.

A missing module or function keeps its usual error, since libraries probe for those. It gains a
note only if it ends the program.
"""

import _thread
import glob
import os
import shutil
import signal
import sys
import threading
from typing import NoReturn

from cohab_python.patching import replace, replace_builtins

_NO_PROCESSES = "WASI has no fork or shared memory; use subprocess to run work in parallel"
_NO_DISK_SIZE = "WASI cannot tell the size of a disk"
_MODULES = {
    name: reason
    for names, reason in {
        "_multiprocessing _posixshmem _posixsubprocess": _NO_PROCESSES,
        "ctypes _ctypes": "WASI cannot load native code",
        "_zstd": "this Python has zlib, bz2 and lzma, and no other compression",
        "curses readline termios tkinter turtle": "WASI has no terminal control and no display",
        "fcntl grp mmap resource syslog": "WASI does not have the system calls behind it",
        "ensurepip": "pip is built in; run `python3 -m pip`",
    }.items()
    for name in names.split()
}
_FUNCTIONS = {
    (os, "fork"): _NO_PROCESSES,
    (os, "forkpty"): _NO_PROCESSES,
    (os, "mkfifo"): "WASI has no named pipes",
    (os, "statvfs"): _NO_DISK_SIZE,
    (shutil, "disk_usage"): _NO_DISK_SIZE,
    (signal, "alarm"): "WASI has no signals",
    (signal, "setitimer"): "WASI has no signals",
}


def _native_extension(module: str) -> str | None:
    parent, _, name = module.rpartition(".")
    for directory in getattr(sys.modules.get(parent), "__path__", sys.path):
        stem = os.path.join(directory, name if parent in sys.modules else module.replace(".", "/"))
        for path in glob.glob(f"{glob.escape(stem)}.*"):
            if path.endswith((".so", ".pyd")):
                return f"{path} is a native extension, which WASI cannot load; use an image"
    return None


def _reason(error: BaseException) -> str | None:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return _MODULES.get(error.name) or _native_extension(error.name)
    if isinstance(error, AttributeError):
        for (module, name), reason in _FUNCTIONS.items():
            if error.obj is module and error.name == name:
                return reason
    return None


def explain(error: BaseException) -> None:
    seen = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        if reason := _reason(cause):
            error.add_note(f"note: {reason}")
            return
        cause = cause.__cause__ or cause.__context__


def explain_missing_command(module: str, request: SystemExit) -> None:
    """`python3 -m` reports a missing module by exiting with a message."""
    if module in _MODULES and str(request.code).endswith(f"No module named {module}"):
        request.code = f"{request.code}\nnote: {_MODULES[module]}"


def _start_thread(*args: object, **kwargs: object) -> NoReturn:
    raise RuntimeError("can't start new thread: WASI has no threads; use asyncio or subprocess")


def install() -> None:
    replace_builtins(_thread, start_new_thread=_start_thread, start_joinable_thread=_start_thread)
    replace(threading, _start_joinable_thread=_start_thread)

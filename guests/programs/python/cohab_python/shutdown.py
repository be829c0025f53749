"""What a program can see of CPython's finalisation: exit handlers, destructors and flushing."""

import _io
import _sqlite3
import atexit
import gc
import sys
from typing import Any, NoReturn

from cohab_python import preload
from cohab_python.posix import processes

_FLUSH_FAILED = 120


def flush_quietly(file: Any) -> None:
    # `contextlib.suppress` would cost every run a few more pages.
    try:  # noqa: SIM105
        file.flush()
    except Exception:
        pass


def _flush_open_files() -> None:
    # Only this run's objects: those from the snapshot are frozen, and not listed.
    for candidate in gc.get_objects():
        if issubclass(type(candidate), _io._IOBase):
            flush_quietly(candidate)


def _close_databases() -> None:
    """SQLite's lock is a directory here, which would outlive the process."""
    for candidate in gc.get_objects():
        if issubclass(type(candidate), _sqlite3.Connection):
            _sqlite3.Connection.close(candidate)


def _collect() -> None:
    # A full collection also empties the interpreter's free lists, which touches many pages.
    all_are_young = len(gc.get_objects(0)) == len(gc.get_objects())
    gc.collect(0 if all_are_young else 2)


def _flush_standard_streams() -> bool:
    succeeded = True
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
        except (AttributeError, ValueError):
            # Detached, or a stand-in with only `write`.
            continue
        except OSError as error:
            succeeded = False
            if stream is sys.stdout:
                print(f"python3: cannot write to stdout: {error}", file=sys.stderr)
    return succeeded


def _settle_children() -> None:
    for pid, child in list(processes.children.items()):
        if child.has_ended():
            processes.waitpid(pid, 0)
        else:
            print(f"python3: stopping {child.name}, which was never waited for", file=sys.stderr)


def finish(status: int) -> NoReturn:
    try:
        atexit._run_exitfuncs()
        uses_sqlite = "sqlite3" in sys.modules
        # The collector may close a file before the buffer above it, so flush those first.
        _flush_open_files()
        for name in ("__main__", *preload.imported_by_run()):
            sys.modules.pop(name, None)
        _collect()
        _flush_open_files()
        _settle_children()
        if not _flush_standard_streams():
            status = _FLUSH_FAILED
        if uses_sqlite:
            _close_databases()
    finally:
        processes.exit_now(status)

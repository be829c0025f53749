"""One run: sets the process up as CPython's `main` would, runs the program, and exits."""

import builtins
import io
import linecache
import os
import runpy
import sys
import zipfile
from importlib import import_module
from importlib.machinery import BuiltinImporter, SourceFileLoader
from types import CodeType, ModuleType, TracebackType
from typing import NoReturn

from wit_world.imports import context

from cohab_python import environment, library, preload, shutdown, unsupported
from cohab_python.command_line import USAGE, Options, UsageError
from cohab_python.patching import replace
from cohab_python.posix import files, launching

_OWN_FILES = os.path.dirname(__file__)
_UTC = ("", "UTC", "UTC0", "GMT", "GMT0", "Etc/UTC")
_FLAGS = {
    "B": "dont_write_bytecode",
    "E": "ignore_environment",
    "I": "isolated",
    "q": "quiet",
    "s": "no_user_site",
    "S": "no_site",
}


def main() -> NoReturn:
    preload.begin_run()
    try:
        _start()
        status = 0
    except SystemExit as request:
        status = _exit_status(request)
    except BaseException as error:
        status = _report(error)
    shutdown.finish(status)


def _start() -> None:
    sys.orig_argv = list(sys.argv)
    # One plain copy is cheaper than several lookups in `os.environ`.
    launching.first_environment = vars(os.environ)["_data"].copy()
    variables = {
        os.fsdecode(key): os.fsdecode(value)
        for key, value in launching.first_environment.items()
        if key.startswith((b"PYTHON", b"PWD", b"TZ"))
    }
    try:
        options = Options(_arguments(), variables)
    except UsageError as error:
        _refuse(f"{error}\nTry `python3 -h' for more information.")
    if "h" in options.switches:
        print(USAGE, end="")
    elif "V" in options.switches:
        print("Python", sys.version if "VV" in options.switches else sys.version.split()[0])
    else:
        _enter_sandbox(variables)
        _configure(options)
        environment.enter(options.launcher, with_site="S" not in options.switches)
        _run(options)


def _arguments() -> list[str]:
    if not sys.argv[0].endswith(("pip", "pip3")):
        return sys.argv[1:]
    if context.has_native_programs():
        # The image's own python3 would never see what the bundled one installed.
        print(f"{sys.argv[0]}: not in this image; try `python3 -m pip`", file=sys.stderr)
        sys.exit(127)
    return ["-P", "-m", "pip", *sys.argv[1:]]


def _refuse(message: str) -> NoReturn:
    print(f"python3: {message}", file=sys.stderr)
    sys.exit(2)


def _enter_sandbox(variables: dict[str, str]) -> None:
    if (directory := variables.get("PWD", "/")) != "/":
        try:
            os.chdir(directory)
        except OSError as error:
            _refuse(f"cannot change to PWD, {directory!r}: {error.strerror}")
    if (zone := variables.get("TZ", "")) not in _UTC:
        print(f"python3: TZ={zone} is ignored: local time is UTC; use zoneinfo", file=sys.stderr)


def _configure(options: Options) -> None:
    sys.argv[:] = options.argv
    sys.dont_write_bytecode = "B" in options.switches
    if options.switches:
        flags = {flag: 1 for switch, flag in _FLAGS.items() if switch in options.switches}
        replace(sys, flags=sys.flags.__replace__(safe_path="P" in options.switches, **flags))
    if prefix := options.settings.get("pycache_prefix"):
        sys.pycache_prefix = prefix
    if (digits := options.settings.get("int_max_str_digits")) is not None:
        try:
            sys.set_int_max_str_digits(int(digits))
        except (ValueError, OverflowError) as error:
            _refuse(f"int_max_str_digits: {error}")
    if path := options.variables.get("PYTHONPATH"):
        sys.path[:0] = map(os.path.abspath, path.split(":"))
    if options.warnings:
        sys.warnoptions[:] = options.warnings
        import_module("warnings")._processoptions(options.warnings)

    if "u" in options.switches:
        files.set_standard_stream(1, buffered=False)
        files.set_standard_stream(2, buffered=False)
    elif os.isatty(1):
        _reconfigure(sys.stdout, line_buffering=True)
    if setting := options.variables.get("PYTHONIOENCODING"):
        encoding, _, errors = setting.partition(":")
        for stream in (sys.stdin, sys.stdout):
            _reconfigure(stream, encoding=encoding or None, errors=errors or "strict")


def _reconfigure(stream: object, **settings: object) -> None:
    io.TextIOWrapper.reconfigure(stream, **settings)  # type: ignore[arg-type]


def _run(options: Options) -> None:
    # Made in each run, since an object from the snapshot would never be collected.
    sys.modules["__main__"] = ModuleType("__main__")
    namespace = vars(sys.modules["__main__"])
    namespace.update(__builtins__=builtins, __loader__=BuiltinImporter)

    def search_first(directory: str) -> None:
        if "P" not in options.switches:
            sys.path.insert(0, directory)

    if options.kind == "-c":
        search_first("")
        source = options.target
        if source[:1].isspace():
            source = import_module("textwrap").dedent(source)
        _run_text(source, compile(source, "<string>", "exec"), namespace)
    elif options.kind == "-m":
        search_first(os.getcwd())
        try:
            vars(runpy)["_run_module_as_main"](options.target)
        except SystemExit as request:
            unsupported.explain_missing_command(options.target, request)
            raise
    elif options.kind == "stdin" and os.isatty(0):
        search_first("")
        banner = "" if "q" in options.switches else None
        import_module("code").interact(banner, local=namespace, exitmsg="")
    elif options.kind == "stdin":
        search_first("")
        namespace.update(__file__="<stdin>", __cached__=None)
        exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec"), namespace)
    else:
        path = os.path.join(os.getcwd(), options.target)
        content = _read_script(path)
        if content is None:
            sys.path.insert(0, path)
            vars(runpy)["_run_module_as_main"]("__main__", alter_argv=False)
            return
        search_first(os.path.dirname(os.path.realpath(path)))
        loader = SourceFileLoader("__main__", path)
        namespace.update(__file__=path, __cached__=None, __loader__=loader)
        is_compiled = path.endswith(".pyc")
        code = import_module("pkgutil").read_code(io.BytesIO(content)) if is_compiled else None
        exec(code or compile(content, path, "exec"), namespace)


def _read_script(path: str) -> bytes | None:
    """None for a directory or zip archive, which is run by its `__main__.py`."""
    if os.path.isdir(path) or library.Entry(path).is_dir():
        return None
    try:
        with open(path, "rb") as file:
            content = file.read()
    except OSError as error:
        _refuse(f"can't open file {path!r}: [Errno {error.errno}] {error.strerror}")
    return None if b"\0" in content and zipfile.is_zipfile(io.BytesIO(content)) else content


def _run_text(source: str, code: CodeType, namespace: dict[str, object]) -> None:
    # So that tracebacks show the lines of a program that is in no file.
    vars(linecache)["_register_code"](code, source, "<string>")
    exec(code, namespace)


def _exit_status(request: SystemExit) -> int:
    if request.code is None or isinstance(request.code, int):
        return request.code or 0
    print(request.code, file=sys.stderr)
    return 1


def _without_own_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Hides this package's frames. CPython does the same work in C, which leaves none."""
    entries = []
    while traceback:
        if not traceback.tb_frame.f_code.co_filename.startswith(_OWN_FILES):
            entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def _report(error: BaseException) -> int:
    traceback = error.__traceback__ = _without_own_frames(error.__traceback__)
    unsupported.explain(error)
    shutdown.flush_quietly(sys.stdout)
    try:
        sys.excepthook(type(error), error, traceback)
    except SystemExit as request:
        return _exit_status(request)
    except BaseException as failure:
        print("Error in sys.excepthook:", file=sys.stderr)
        sys.__excepthook__(type(failure), failure, failure.__traceback__)
    return 130 if isinstance(error, KeyboardInterrupt) else 1

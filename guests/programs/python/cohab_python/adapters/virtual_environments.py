"""`venv`, for an interpreter that has no executable file and already has pip."""

import os
import sys
import tempfile
import venv
from typing import Any

from cohab_python import environment, library
from cohab_python.patching import replace

_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def _write_commands(directory: str, stem: str, text: str) -> None:
    for suffix in ("", "3", _VERSION):
        path = os.path.join(directory, stem + suffix)
        # An environment that another Python made has links here.
        if os.path.islink(path):
            os.unlink(path)
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
        os.chmod(path, 0o755)


def setup_python(self: venv.EnvBuilder, context: Any) -> None:
    _write_commands(context.bin_path, "python", f"#!{environment.EXECUTABLE} --launcher\n")


def _setup_pip(self: venv.EnvBuilder, context: Any) -> None:
    # A `#!` line cannot hold a path with spaces, so the shell starts the interpreter.
    script = '#!/bin/sh\nexec "${0%/*}/python3" -P -m pip "$@"\n'
    _write_commands(context.bin_path, "pip", script)


def setup_scripts(self: venv.EnvBuilder, context: Any) -> None:
    """`install_scripts` reads its templates from real files."""
    with tempfile.TemporaryDirectory() as templates:
        for system in ("common", "posix"):
            os.mkdir(f"{templates}/{system}")
            for template in library.Entry(f"{library.ROOT}/venv/scripts/{system}").iterdir():
                with open(f"{templates}/{system}/{template.name}", "wb") as file:
                    file.write(template.read_bytes())
        self.install_scripts(context, templates)


def install() -> None:
    replace(
        venv.EnvBuilder,
        setup_python=setup_python,
        _setup_pip=_setup_pip,
        setup_scripts=setup_scripts,
    )

"""maturin's build backend, after a step that puts the bundled programs into the package."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import build_sdist, get_requires_for_build_wheel, prepare_metadata_for_build_wheel

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

PROGRAMS = Path("host/python/package/cohab/programs")

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    # These set up this build alone. make installs tools of its own, with another run of pip.
    hidden = ("PYTHONPATH", "PYTHONNOUSERSITE", "PIP_BUILD_TRACKER", "PEP517_", "_PYPROJECT_HOOKS_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    try:
        subprocess.run(["make", "wheel-programs", f"INTO={PROGRAMS}"], env=env, check=True)
        asked = ["make", "--silent", "--no-print-directory", "target-dir"]
        os.environ["CARGO_TARGET_DIR"] = subprocess.check_output(asked, env=env, text=True).strip()
        return maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
    finally:
        shutil.rmtree(PROGRAMS, ignore_errors=True)

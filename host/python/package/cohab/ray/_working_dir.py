"""Keeps Ray from leaving a team's files out of the working directory that it copies."""

import os
import warnings
from pathlib import Path

_SKIP_GITIGNORE = "RAY_RUNTIME_ENV_IGNORE_GITIGNORE"
_EXCLUDES = "RAY_OVERRIDE_RUNTIME_ENV_DEFAULT_EXCLUDES"


def ship_ignored_files() -> None:
    """Has a later `ray.init` copy what git ignores, such as data and built components."""
    os.environ.setdefault(_SKIP_GITIGNORE, "1")
    # Ray drops these at any depth, but below the top they are a task's: its repository, say.
    os.environ.setdefault(_EXCLUDES, "/.git,/.venv,/venv")


def warn_of_ignored_files() -> None:
    """For a caller whose own `ray.init` has copied the current directory."""
    if _SKIP_GITIGNORE not in os.environ and (found := next(Path().rglob(".gitignore"), None)):
        warnings.warn(
            f"Ray's workers lack the files that {found} names; set {_SKIP_GITIGNORE}=1 before "
            "ray.init to send them, or 0 to leave them out",
            stacklevel=4,
        )

"""Keeps Ray from leaving a team's files out of the working directory that it copies."""

import os
import warnings
from pathlib import Path

_SKIP_GITIGNORE = "RAY_RUNTIME_ENV_IGNORE_GITIGNORE"
_EXCLUDES = "RAY_OVERRIDE_RUNTIME_ENV_DEFAULT_EXCLUDES"
_LEFT_OUT = (".git", ".venv", "venv")


def ship_ignored_files() -> None:
    """Makes a later `ray.init` copy what git ignores, such as data and built components."""
    os.environ.setdefault(_SKIP_GITIGNORE, "1")
    # Ray excludes these at any depth. Exclude them only at the top, because deeper ones belong to a
    # task, such as its repository.
    os.environ.setdefault(_EXCLUDES, ",".join(f"/{name}" for name in _LEFT_OUT))


def warn_of_ignored_files() -> None:
    """Warns a caller whose own `ray.init` may have left out the files that git ignores."""
    if _SKIP_GITIGNORE not in os.environ and (found := next(Path().rglob(".gitignore"), None)):
        warnings.warn(
            f"Ray's workers lack the files that {found} names; set {_SKIP_GITIGNORE}=1 before "
            "ray.init to send them, or 0 to leave them out",
            stacklevel=4,
        )


def first_link(out: str) -> str | None:
    """A symbolic link among the files to be sent. Ray sends its target's contents, or nothing."""
    left_out = {*_LEFT_OUT, os.path.normpath(out)}
    for top, directories, files in os.walk("."):
        directories[:] = [d for d in directories if os.path.normpath(Path(top, d)) not in left_out]
        for name in (*directories, *files):
            if Path(top, name).is_symlink():
                return str(Path(top, name))
    return None

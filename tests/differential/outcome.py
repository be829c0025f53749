"""Runs one script under bash or under cohab, in a new, empty directory."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tree import Entry, read_tree

ENVIRONMENT = {"LC_ALL": "C", "TZ": "UTC"}


@dataclass(frozen=True)
class Outcome:
    stdout: bytes
    stderr: bytes
    code: int | None  # None: it ran out of time.
    files: dict[str, Entry]


def run(command: list[str], directory: Path, env: dict[str, str], timeout: float) -> Outcome:
    directory.mkdir()
    directory.chmod(0o755)
    with subprocess.Popen(
        command,
        cwd=directory,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        umask=0o022,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return Outcome(*process.communicate(), code=None, files={})
        return Outcome(stdout, stderr, process.returncode, read_tree(directory))


def run_reference(script: str, path: str, timeout: float) -> Outcome:
    with tempfile.TemporaryDirectory() as root:
        env = ENVIRONMENT | {"PATH": path, "HOME": root}
        return run(["bash", "-c", script], Path(root, "case"), env, timeout)


def run_cohab(script: str, cohab: str, timeout: float) -> Outcome:
    with tempfile.TemporaryDirectory() as root:
        command = [cohab, "exec", "--dir", f"{root}::/"]
        for key, value in ENVIRONMENT.items():
            command += ["--env", f"{key}={value}"]
        # On the script's first line, so that line numbers stay the same.
        command += ["sh", "-c", f"cd /case; {script}"]
        return run(command, Path(root, "case"), dict(os.environ), timeout)


def reference_path(directory: Path) -> str:
    """A PATH on which `awk` is GNU's, whichever the system prefers, and `python3` is this one."""
    missing = [tool for tool in ("bash", "gawk", "jq", "patch") if not shutil.which(tool)]
    if missing:
        sys.exit(f"the reference tools lack {', '.join(missing)}: run `make reference-tools`")
    (directory / "awk").symlink_to(str(shutil.which("gawk")))
    for name in ("python", "python3"):
        (directory / name).symlink_to(sys.executable)
    return f"{directory}{os.pathsep}{os.environ['PATH']}"

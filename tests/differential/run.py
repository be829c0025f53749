#!/usr/bin/env python3
"""Runs each script in cases/*.toml under bash and under cohab's sh, and compares the two.

A case passes when stdout and the exit code are the same. Each run gets a new, empty directory.
A file's `setup`, if it has one, runs before each of its scripts.
"""

import argparse
import difflib
import fnmatch
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CASES = Path(__file__).parent / "cases"
ENVIRONMENT = {"LC_ALL": "C", "TZ": "UTC"}
SHOWN_LINES = 40


@dataclass(frozen=True)
class Case:
    file: str
    name: str
    script: str

    @property
    def title(self) -> str:
        return f"{self.file}/{self.name}"

    def matches(self, pattern: str) -> bool:
        if pattern.endswith(".toml"):
            pattern = Path(pattern).stem
        return any(fnmatch.fnmatchcase(s, pattern) for s in (self.file, self.name, self.title))


@dataclass(frozen=True)
class Finished:
    stdout: bytes
    stderr: bytes
    code: int | None  # None: it ran out of time.


def load_cases() -> list[Case]:
    cases: dict[str, Case] = {}
    for path in sorted(CASES.glob("*.toml")):
        try:
            file = tomllib.loads(path.read_text(encoding="utf-8"))
            for entry in file["case"]:
                case = Case(path.stem, entry["name"], file.get("setup", "") + entry["script"])
                if cases.setdefault(case.title, case) is not case:
                    sys.exit(f"{path}: two cases are named {case.name}")
        except (tomllib.TOMLDecodeError, KeyError, TypeError) as error:
            sys.exit(f"{path}: expected [[case]] tables with a name and a script: {error}")
    return list(cases.values())


def run(command: list[str], directory: Path, env: dict[str, str], timeout: float) -> Finished:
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
            return Finished(*process.communicate(), code=None)
        return Finished(stdout, stderr, process.returncode)


def run_reference(case: Case, path: str, timeout: float) -> Finished:
    with tempfile.TemporaryDirectory() as root:
        directory = Path(root, "case")
        directory.mkdir()
        env = ENVIRONMENT | {"PATH": path, "HOME": root}
        return run(["bash", "-c", case.script], directory, env, timeout)


def run_cohab(case: Case, cohab: str, timeout: float) -> Finished:
    with tempfile.TemporaryDirectory() as root:
        Path(root, "case").mkdir()
        command = [cohab, "exec", "--dir", f"{root}::/"]
        for key, value in ENVIRONMENT.items():
            command += ["--env", f"{key}={value}"]
        # On the script's first line, so that line numbers stay the same.
        command += ["sh", "-c", f"cd /case; {case.script}"]
        return run(command, Path(root), dict(os.environ), timeout)


def visible(data: bytes) -> list[str]:
    """Lines in which every byte can be seen, and none can drive the terminal."""
    return [repr(line)[2:-1].removesuffix("\\n") for line in data.splitlines(keepends=True)]


def clip(lines: list[str]) -> list[str]:
    shown = [f"    {line[:200]}" for line in lines[:SHOWN_LINES]]
    if len(lines) > SHOWN_LINES:
        shown.append(f"    ... and {len(lines) - SHOWN_LINES} more lines")
    return shown


def differences(expected: Finished, actual: Finished) -> list[str]:
    report = []
    for side, finished in (("bash", expected), ("cohab", actual)):
        if finished.code is None:
            report.append(f"  {side} timed out")
    if expected.code != actual.code:
        report.append(f"  exit code: bash {expected.code}, cohab {actual.code}")
    if expected.stdout != actual.stdout:
        diff = difflib.unified_diff(
            visible(expected.stdout), visible(actual.stdout), "bash", "cohab", lineterm="", n=2
        )
        report += ["  stdout:", *clip(list(diff) or ["only one ends with a newline"])]
    if report:
        for side, finished in (("bash", expected), ("cohab", actual)):
            if finished.stderr:
                report += [f"  stderr of {side}:", *clip(visible(finished.stderr))]
    return report


def reference_path(directory: Path) -> str:
    """A PATH on which `awk` is GNU's, whichever the system prefers, and `python3` is this one."""
    missing = [tool for tool in ("bash", "gawk", "jq", "patch") if not shutil.which(tool)]
    if missing:
        sys.exit(f"the reference tools lack {', '.join(missing)}: run `make reference-tools`")
    (directory / "awk").symlink_to(str(shutil.which("gawk")))
    for name in ("python", "python3"):
        (directory / name).symlink_to(sys.executable)
    return f"{directory}{os.pathsep}{os.environ['PATH']}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="FILE, CASE or FILE/CASE; globs work")
    parser.add_argument("--cohab", default=os.environ.get("COHAB"), help="default: $COHAB")
    parser.add_argument("--jobs", "-j", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each run")
    args = parser.parse_args()

    cohab = args.cohab and shutil.which(args.cohab)
    if not cohab:
        parser.error("give the path of the cohab binary in COHAB or --cohab")
    cohab = os.path.abspath(cohab)
    cases = load_cases()
    for pattern in args.filters:
        if not any(case.matches(pattern) for case in cases):
            parser.error(f"no file or case matches {pattern}")
    if args.filters:
        cases = [case for case in cases if any(map(case.matches, args.filters))]

    failed = 0
    with tempfile.TemporaryDirectory() as links, ThreadPoolExecutor(args.jobs) as pool:
        path = reference_path(Path(links))

        def compare(case: Case) -> list[str]:
            expected = run_reference(case, path, args.timeout)
            return differences(expected, run_cohab(case, cohab, args.timeout))

        for case, report in zip(cases, pool.map(compare, cases), strict=True):
            if report:
                failed += 1
                print(f"FAIL {case.title}", *report, sep="\n", flush=True)
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

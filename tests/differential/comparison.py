"""Says how cohab's outcome differs from bash's."""

import difflib
from fnmatch import fnmatchcase

from outcome import Outcome
from tree import Entry

SHOWN_LINES = 40
COMPARED_BYTES = 4000


def visible(data: bytes) -> list[str]:
    """Lines in which every byte can be seen, and none can drive the terminal."""
    return [repr(line)[2:-1].removesuffix("\\n") for line in data.splitlines(keepends=True)]


def clip(lines: list[str]) -> list[str]:
    shown = [f"    {line[:200]}" for line in lines[:SHOWN_LINES]]
    if len(lines) > SHOWN_LINES:
        shown.append(f"    ... and {len(lines) - SHOWN_LINES} more lines")
    return shown


def diff(expected: bytes, actual: bytes) -> list[str]:
    # difflib is quadratic, so it gets only a stretch from just before the first difference.
    pairs = enumerate(zip(expected, actual, strict=False))
    same = next((at for at, (a, b) in pairs if a != b), min(len(expected), len(actual)))
    start = expected.rfind(b"\n", 0, max(0, same - 200)) + 1
    left, right = (visible(data[start : same + COMPARED_BYTES]) for data in (expected, actual))
    lines = difflib.unified_diff(left, right, "bash", "cohab", lineterm="", n=2)
    return clip(list(lines) or ["only one ends with a newline"])


def file_difference(name: str, expected: Entry | None, actual: Entry | None) -> list[str]:
    if expected and actual and expected.summary == actual.summary:
        return [f"  {name!a}:", *diff(expected.content, actual.content)]
    left, right = (entry.summary if entry else "has none" for entry in (expected, actual))
    return [f"  {name!a}: bash {left}, cohab {right}"]


def differences(expected: Outcome, actual: Outcome) -> dict[str, list[str]]:
    """The lines to show, by the name under which a case can mark the difference as known."""
    found = {}
    if expected.code != actual.code:
        found["code"] = [f"  exit code: bash {expected.code}, cohab {actual.code}"]
    if expected.stdout != actual.stdout:
        found["stdout"] = ["  stdout:", *diff(expected.stdout, actual.stdout)]
    if bool(expected.stderr) != bool(actual.stderr):
        found["stderr"] = [f"  only {'bash' if expected.stderr else 'cohab'} wrote to stderr"]
    for name in sorted(expected.files.keys() | actual.files.keys()):
        left, right = expected.files.get(name), actual.files.get(name)
        if left != right:
            found[name] = file_difference(name, left, right)
    return found


def report(expected: Outcome, actual: Outcome, known: dict[str, str]) -> list[str]:
    """Empty if the two differ in what is known, and in nothing else."""
    sides = (("bash", expected), ("cohab", actual))
    lines = [f"  {side} timed out" for side, outcome in sides if outcome.code is None]
    if not lines:
        found = differences(expected, actual)
        for name, shown in found.items():
            if not any(fnmatchcase(name, mark) for mark in known):
                lines += shown
        for mark in known:
            if not any(fnmatchcase(name, mark) for name in found):
                lines.append(f"  {mark} no longer differs: remove it from the case's `differs`")
    if lines:
        for side, outcome in sides:
            if outcome.stderr:
                lines += [f"  stderr of {side}:", *clip(visible(outcome.stderr))]
    return lines

"""Measures a directory again, not as the workers did, and prints the report if all agree."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

# Its size, and its lines unless it is binary.
Measurement = tuple[int, int | None]


def source_files(directory: Path, skipped: list[str]) -> Iterator[Path]:
    for path in directory.iterdir():
        if path.name.startswith(".") or path.name in skipped or path.is_symlink():
            continue
        if path.is_dir():
            yield from source_files(path, skipped)
        elif path.is_file():
            yield path


def measure(path: Path) -> Measurement:
    size, lines = path.stat().st_size, 0
    with path.open("rb") as file:
        for line in file:
            if b"\0" in line:
                return size, None
            lines += 1
    return size, lines


def disagreements(root: Path, claims: list[tuple[str, Measurement]]) -> Iterator[str]:
    unclaimed = set(map(str, source_files(root, os.environ["SKIP"].split())))
    for path, claimed in claims:
        if path not in unclaimed:
            yield f"{path!r} was measured twice, or does not exist"
        elif (found := measure(Path(path))) != claimed:
            yield f"{path!r} has (bytes, lines) {found}, not {claimed}"
        unclaimed.discard(path)
    yield from (f"{path!r} was not measured" for path in sorted(unclaimed))


def main() -> int:
    results = sorted(Path("/results").glob("*.json"))
    if not results:
        sys.exit("there are no results to review")
    files = [file for path in results for file in json.loads(path.read_bytes())]
    claims = [(file["path"], (file["bytes"], file["lines"])) for file in files]
    problems = list(disagreements(Path(sys.argv[1]), claims))
    if problems:
        print(*problems, sep="\n")
        return 1
    print(f"checked {len(files)} files from {len(results)} workers: all agree\n")
    print(Path("/report.txt").read_text(encoding="utf-8"), end="")
    return 0


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Runs scripts under bash and under cohab's sh, and compares the two.

A case passes when both give the same stdout and exit code, leave the same files with the same
modes, and either both or neither write to stderr. Each run gets a new, empty directory.

The fixed cases are in cases/*.toml. A file's `setup`, if it has one, runs before each of its
scripts. A case's `differs` table names what is known to differ, with the reason. The cases
generated-PROGRAM/SEED are made from their seed.
"""

import argparse
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from case import Case, load_cases
from comparison import report
from generators import GENERATORS, generate
from outcome import reference_path, run_cohab, run_reference


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="FILE, CASE or FILE/CASE; globs work")
    parser.add_argument("--cohab", default=os.environ.get("COHAB"), help="default: $COHAB")
    parser.add_argument("--jobs", "-j", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each run")
    parser.add_argument("--generated", type=int, default=100, help="cases for each program")
    parser.add_argument("--seed", type=int, default=0, help="that of the first generated case")
    args = parser.parse_args()

    cohab = args.cohab and shutil.which(args.cohab)
    if not cohab:
        parser.error("give the path of the cohab binary in COHAB or --cohab")
    cohab = os.path.abspath(cohab)
    generated = [
        Case(f"generated-{program}", str(seed), generate(program, seed))
        for program in GENERATORS
        for seed in range(args.seed, args.seed + args.generated)
    ]
    scripts_to_show = {case.title for case in generated}
    cases = load_cases() + generated
    for pattern in args.filters:
        if not any(case.matches(pattern) for case in cases):
            parser.error(f"no file or case matches {pattern}")
    if args.filters:
        cases = [case for case in cases if any(map(case.matches, args.filters))]

    failed = 0
    with tempfile.TemporaryDirectory() as links, ThreadPoolExecutor(args.jobs) as pool:
        path = reference_path(Path(links))

        def compare(case: Case) -> list[str]:
            expected = run_reference(case.script, path, args.timeout)
            return report(expected, run_cohab(case.script, cohab, args.timeout), case.differs)

        for case, lines in zip(cases, pool.map(compare, cases), strict=True):
            if lines:
                failed += 1
                if case.title in scripts_to_show:
                    lines = [*(f"  $ {line}" for line in case.script.splitlines()), *lines]
                print(f"FAIL {case.title}", *lines, sep="\n", flush=True)
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

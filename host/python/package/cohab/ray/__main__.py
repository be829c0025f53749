"""`python -m cohab.ray`: `cohab run --tasks` on a Ray cluster."""

import argparse
import json
import os
import sys
import time

import ray
from ray.exceptions import RayError

from .._errors import CohabError
from ._driver import Summary, run
from ._working_dir import first_link, ship_ignored_files


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m cohab.ray", description="Runs a team once per task, on a Ray cluster."
    )
    parser.add_argument("team", metavar="TEAM.toml")
    parser.add_argument("--tasks", metavar="FILE", help="JSON Lines, a JSON array, CSV or TSV")
    parser.add_argument("--out", metavar="DIR", required=True, help="holds the results; resumes")
    parser.add_argument("-j", "--jobs", metavar="N", type=int, help="rollouts at once per node")
    parser.add_argument("--repeat", metavar="K", type=int, default=1, help="rollouts per task")
    parser.add_argument(
        "--keep", choices=["none", "failed", "all"], default="none", help="workspaces to keep"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument("--address", default="auto", help="the cluster, as for ray.init")
    parser.add_argument("--working-dir", metavar="DIR", help="what Ray copies to every node")
    return parser


class _Progress:
    """Says how far the batch is, now and then. A job's log is seldom a terminal."""

    def __init__(self) -> None:
        self._due = 0.0

    def __call__(self, summary: Summary) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + 5
            print(f"{summary['recorded']} of {summary['total']} rollouts", file=sys.stderr)


def main() -> int:
    try:
        flags = _parser().parse_args()
    except SystemExit as usage:
        return 125 if usage.code else 0
    try:
        runtime_env = None
        if flags.working_dir:
            # Workers start in their copy of the working directory, so the driver starts in it too.
            flags.team, flags.out, flags.tasks = (
                path if path in (None, "-") else os.path.relpath(path, flags.working_dir)
                for path in (flags.team, flags.out, flags.tasks)
            )
            os.chdir(flags.working_dir)
            runtime_env = {"working_dir": ".", "excludes": [f"/{flags.out}"]}
            ship_ignored_files()
            if link := first_link(flags.out):
                print(f"cohab: Ray does not keep symbolic links, such as {link!r}", file=sys.stderr)
        ray.init(flags.address, runtime_env=runtime_env)
        summary = run(
            flags.team,
            out=flags.out,
            tasks=flags.tasks,
            repeat=flags.repeat,
            keep=flags.keep,
            jobs=flags.jobs,
            on_progress=_Progress(),
        )
    except (CohabError, OSError, RayError) as error:
        print(f"cohab: {error}", file=sys.stderr)
        return 125
    except KeyboardInterrupt:
        print("cohab: interrupted; the same command resumes", file=sys.stderr)
        return 130
    print(json.dumps(summary) if flags.json else summary)
    return 0 if summary["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())

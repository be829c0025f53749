"""Hands a batch's rollouts to Ray, and records each result once."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import ray

from .. import _cohab
from .._calls import block_on, finish
from .._errors import CohabError, InvalidError
from .._sandbox import shared_host
from .._values import AnyPath
from ._images import offer
from ._pool import Lost, Pool
from ._worker import LacksImage
from ._working_dir import warn_of_ignored_files

# How often Ray starts a worker again before its rollouts count as errors.
_RESTARTS = 10
# How many images' archives are kept ready for further workers.
_OFFERED_IMAGES = 4


class Summary(dict[str, Any]):
    """The counts and scores that `cohab run --json` prints for a batch. As text, its report."""

    def __init__(self, ledger: _cohab.Ledger) -> None:
        fields, self._text = ledger.summary()
        super().__init__(json.loads(fields))

    def __str__(self) -> str:
        return self._text


def run(
    team: AnyPath,
    *,
    out: AnyPath,
    tasks: AnyPath | None = None,
    repeat: int = 1,
    keep: Literal["none", "failed", "all"] = "none",
    jobs: int | None = None,
    on_progress: Callable[[Summary], None] | None = None,
) -> Summary:
    """Runs `team` on each task `repeat` times, on the cluster of `ray.init`. Call again to resume.

    Each node that has CPUs gets one worker, which runs `jobs` rollouts at once: by default, four
    for each CPU. Workers need the team's files at the same path, or in Ray's `working_dir`,
    which must then be the current directory.
    `on_progress` is called at the start and after each rollout.

    A rollout in which a host fails gets no result. The others go on, and then this raises
    `InfrastructureError`.
    """
    if repeat < 1 or (jobs is not None and jobs < 1):
        raise InvalidError("repeat and jobs must be at least 1")
    if keep not in ("none", "failed", "all"):
        raise InvalidError(f"keep {keep!r} is not none, failed or all")
    with contextlib.ExitStack() as cleanup:
        ledger = _cohab.Ledger(team, tasks, out, repeat)
        cleanup.callback(ledger.close)
        if ledger.has_images():
            block_on(finish(ledger.resolve_images(shared_host()._native)))

        def report() -> None:
            if on_progress is not None:
                on_progress(Summary(ledger))

        report()
        if first := ledger.next_rollout():
            arguments = (_path_for_workers(team), ledger.team_digest, os.path.abspath(out), keep)
            pool = Pool(arguments, _RESTARTS)
            cleanup.callback(pool.close)
            pool.start(jobs)
            _run_all(first, ledger, pool, Path(out), report)
        ledger.check_host()
        return Summary(ledger)


def _path_for_workers(team: AnyPath) -> str:
    if not ray.is_initialized():
        raise CohabError("Ray is not initialised; call ray.init() first")
    if not ray.get_runtime_context().runtime_env.get("working_dir"):
        return os.path.abspath(team)
    warn_of_ignored_files()
    return os.fspath(team)


def _run_all(
    first: str, ledger: _cohab.Ledger, pool: Pool, out: Path, report: Callable[[], None]
) -> None:
    upcoming: str | None = first
    lost: list[Lost] = []
    offered = functools.lru_cache(_OFFERED_IMAGES)(offer)
    while True:
        # The ledger holds rollouts back while hosts keep failing, so ask it again each time.
        while pool.has_free() and (upcoming := upcoming or ledger.next_rollout()):
            pool.submit(upcoming, None)
            upcoming = None
        if not pool.has_next():
            break
        answer = pool.next()
        if isinstance(answer, Lost):
            lost.append(answer)
        elif isinstance(answer, LacksImage):
            pool.submit(answer.rollout, offered(answer.digest))
        else:
            # The files come first, so that a recorded rollout always has them.
            answer.unpack(out)
            ledger.record(answer.result)
            report()
    if upcoming or ledger.next_rollout():
        cause = lost[-1].cause
        raise CohabError(f"every worker has died; run the batch again to resume it: {cause}")
    for rollout, cause in lost:
        ledger.record(ledger.infrastructure_error(rollout, f"its Ray worker died: {cause}"))
        report()

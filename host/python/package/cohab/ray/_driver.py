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
from ray.exceptions import RayActorError
from ray.util import ActorPool
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .. import _cohab
from .._calls import block_on, finish
from .._errors import CohabError, InvalidError
from .._sandbox import shared_host
from .._values import AnyPath
from ._images import Parts, offer
from ._worker import Finished, LacksImage, Worker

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
            pool = _start_workers(cleanup, team, ledger.team_digest, out, keep, jobs)
            _run_all(first, ledger, pool, Path(out), report)
        ledger.check_host()
        return Summary(ledger)


def _start_workers(
    cleanup: contextlib.ExitStack,
    team: AnyPath,
    digest: str,
    out: AnyPath,
    keep: str,
    jobs: int | None,
) -> ActorPool:
    if not ray.is_initialized():
        raise CohabError("Ray is not initialised; call ray.init() first")
    shipped = ray.get_runtime_context().runtime_env.get("working_dir")
    path = os.fspath(team) if shipped else os.path.abspath(team)
    actor: Any = ray.remote(Worker)
    workers, slots = [], []
    for node in ray.nodes():
        cpus = node["Resources"].get("CPU", 0)
        if not (node["Alive"] and cpus):
            continue
        count = jobs or max(1, int(4 * cpus))
        worker = actor.options(
            # It reserves no CPU, so that if its node is lost Ray can restart it on any other.
            num_cpus=0,
            # One byte, because Ray places an actor that reserves nothing on a random node.
            memory=1,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True),
            max_concurrency=count,
            max_restarts=_RESTARTS,
            # Any finite count could run out while Ray has yet to notice that a node is gone.
            max_task_retries=-1,
        ).remote(path, digest, os.path.abspath(out), keep)
        cleanup.callback(ray.kill, worker)
        workers.append(worker)
        slots += [(turn, worker) for turn in range(count)]
    if not workers:
        raise CohabError("no node of the Ray cluster has a CPU")
    try:
        ray.get([worker.ready.remote() for worker in workers])
    except RayActorError as error:
        raise CohabError(f"a worker could not load the team: {error}") from error
    # The pool gives an entry one call at a time, so a worker is in it once for each of its jobs.
    return ActorPool([worker for _, worker in sorted(slots, key=lambda slot: slot[0])])


def _run_all(
    first: str, ledger: _cohab.Ledger, pool: ActorPool, out: Path, report: Callable[[], None]
) -> None:
    upcoming: str | None = first
    unanswered: set[str] = set()
    death = ""
    offered = functools.lru_cache(_OFFERED_IMAGES)(offer)

    def submit(rollout: str, image: Parts | None) -> None:
        pool.submit(lambda worker, rollout: worker.run.remote(rollout, image), rollout)

    while True:
        # The ledger holds rollouts back while hosts keep failing, so ask it again each time.
        while pool.has_free() and (upcoming := upcoming or ledger.next_rollout()):
            submit(upcoming, None)
            unanswered.add(upcoming)
            upcoming = None
        if not pool.has_next():
            break
        try:
            finished: Finished | LacksImage = pool.get_next_unordered()
        except RayActorError as error:
            death = str(error)
            continue
        if isinstance(finished, LacksImage):
            submit(finished.rollout, offered(finished.digest))
            continue
        # The files come first, so that a recorded rollout always has them.
        finished.unpack(out)
        ledger.record(finished.result)
        unanswered.remove(finished.rollout)
        report()
    if upcoming or ledger.next_rollout():
        raise CohabError(f"every worker has died; run the batch again to resume it: {death}")
    for rollout in unanswered:
        ledger.record(ledger.infrastructure_error(rollout, f"its Ray worker died: {death}"))
        report()

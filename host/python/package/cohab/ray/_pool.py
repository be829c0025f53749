"""One worker on each node, and which of them has each rollout.

Ray's `ActorPool` does not say which call failed, and keeps an actor that ran out of memory.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .._errors import CohabError, InfrastructureError
from ._images import Parts
from ._worker import Finished, LacksImage, Worker


class Lost(NamedTuple):
    """A rollout that no worker will answer."""

    rollout: str
    cause: str


@dataclass(eq=False)
class _Node:
    id: str
    jobs: int
    replacements_left: int
    actor: Any = None
    busy: int = 0
    is_dead: bool = False


class _Call(NamedTuple):
    node: _Node
    actor: Any
    rollout: str
    image: Parts | None


class Pool:
    def __init__(self, arguments: tuple[str, str, str, str], restarts: int) -> None:
        """`arguments` are those of `Worker`."""
        self._arguments = arguments
        self._restarts = restarts
        self._nodes: list[_Node] = []
        self._calls: dict[Any, _Call] = {}

    def start(self, jobs: int | None) -> None:
        for described in ray.nodes():
            if described["Alive"] and (cpus := described["Resources"].get("CPU", 0)):
                node = _Node(described["NodeID"], jobs or max(1, int(4 * cpus)), self._restarts)
                self._start_worker(node)
                self._nodes.append(node)
        if not self._nodes:
            raise CohabError("no node of the Ray cluster has a CPU")
        for node in self._nodes:
            self._wait_until_ready(node)

    def close(self) -> None:
        for node in self._nodes:
            ray.kill(node.actor)

    def has_free(self) -> bool:
        return any(node.busy < node.jobs and not node.is_dead for node in self._nodes)

    def has_next(self) -> bool:
        return bool(self._calls)

    def submit(self, rollout: str, image: Parts | None) -> None:
        """Gives `rollout` to the worker with the least to do."""
        node = min(self._nodes, key=lambda node: (node.is_dead, node.busy / node.jobs))
        self._call(node, rollout, image)

    def next(self) -> Finished | LacksImage | Lost:
        """Waits for any rollout's answer."""
        while True:
            [reference], _ = ray.wait(list(self._calls))
            node, actor, rollout, image = self._calls.pop(reference)
            node.busy -= 1
            try:
                answer: Finished | LacksImage = ray.get(reference)
                return answer
            except RayTaskError:
                raise
            except RayError as error:
                # Every call to a dead worker fails, but only the first failure replaces it.
                if actor is node.actor and not self._replace(node, error):
                    node.is_dead |= isinstance(error, RayActorError | OutOfMemoryError)
                    return Lost(rollout, str(error))
            self._call(node, rollout, image)

    def _call(self, node: _Node, rollout: str, image: Parts | None) -> None:
        node.busy += 1
        self._calls[node.actor.run.remote(rollout, image)] = _Call(node, node.actor, rollout, image)

    def _start_worker(self, node: _Node) -> None:
        actor: Any = ray.remote(Worker)
        node.actor = actor.options(
            # It reserves no CPU, so that if its node is lost Ray can restart it on any other.
            num_cpus=0,
            # One byte, because Ray places an actor that reserves nothing on a random node.
            memory=1,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=True),
            max_concurrency=node.jobs,
            max_restarts=self._restarts,
            # Any finite count could run out while Ray has yet to notice that a node is gone.
            max_task_retries=-1,
        ).remote(*self._arguments)

    def _wait_until_ready(self, node: _Node) -> None:
        while True:
            try:
                ray.get(node.actor.ready.remote())
                return
            except OutOfMemoryError as error:
                if not self._replace(node, error):
                    raise InfrastructureError(f"a worker has no memory to start: {error}") from None
            except RayActorError as error:
                raise CohabError(f"a worker could not load the team: {error}") from error

    def _replace(self, node: _Node, error: RayError) -> bool:
        """Starts a new worker if Ray gave up on the previous one for lack of memory."""
        if not isinstance(error, OutOfMemoryError) or node.replacements_left == 0:
            return False
        ray.kill(node.actor)
        node.replacements_left -= 1
        # Fewer rollouts at once are more likely to fit.
        node.jobs = max(1, node.jobs // 2)
        self._start_worker(node)
        return True

"""A call that is interrupted before it has returned its handle leaves nothing running.

Each test keeps the exception, and so every frame of the call, with the garbage collector off.
"""

import asyncio
import gc
import itertools
import os
import sys
import time

import cohab
import pytest
from cohab.verifiers import CohabConfig
from support import probe
from verifiers.v1.runtimes import provision_runtime

PACKAGE = os.path.dirname(cohab.__file__)


@pytest.fixture(autouse=True)
def no_garbage_collection():
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def workspaces(tmp_path, monkeypatch):
    """A directory to start sandboxes from, and a count of the copies of it that exist."""
    start, scratch = tmp_path / "start", tmp_path / "scratch"
    for directory in (start, scratch):
        directory.mkdir()
    (start / "marker").touch()
    monkeypatch.setenv("TMPDIR", str(scratch))
    return start, lambda: sum("marker" in files for _, _, files in os.walk(scratch))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


class Guests:
    """Follows a sandbox's log."""

    def __init__(self, box):
        self.events, self.launched, self.ended = box.events(), 0, 0

    def have_all_ended(self):
        kinds = [event["kind"] for event in self.events.drain()]
        self.launched += kinds.count("launch")
        self.ended += kinds.count("exit")
        return self.launched == self.ended


async def cancel_once_complete(start, dispose):
    """Cancels `start()` after its work has finished and before it resumes, as a task can be."""
    while True:
        coroutine = start()
        try:
            work = coroutine.send(None)
        except StopIteration as too_quick:
            await dispose(too_quick.value)
            continue
        await asyncio.wait([work])
        with pytest.raises(asyncio.CancelledError) as cancelled:
            coroutine.throw(asyncio.CancelledError())
        return cancelled


async def kill(process):
    process.kill()


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("start", "dispose"),
    [
        (lambda box: box.spawn(probe("await never")), kill),
        (lambda box: box.agent("probe"), cohab.Agent.stop),
    ],
    ids=["spawn", "agent"],
)
async def test_a_guest_is_stopped_if_its_launch_is_cancelled_as_it_completes(box, start, dispose):
    guests = Guests(box)
    _kept = await cancel_once_complete(lambda: start(box), dispose)
    eventually(guests.have_all_ended)
    assert guests.launched
    await asyncio.wait_for(box.close(), 60)


@pytest.mark.anyio
async def test_a_sandbox_is_removed_if_open_or_fork_is_cancelled_as_it_completes(workspaces):
    start, copies = workspaces
    async with cohab.Sandbox(files=start) as box:
        alone = copies()
        assert alone
        for make in (box.fork, lambda: cohab.Sandbox(files=start).open()):
            _kept = await cancel_once_complete(make, cohab.Sandbox.close)
            eventually(lambda: copies() == alone)


@pytest.mark.anyio
async def test_two_tasks_that_open_one_sandbox_leave_one_workspace(workspaces):
    start, copies = workspaces
    box = cohab.Sandbox(files=start)
    assert await asyncio.gather(box.open(), box.open()) == [box, box]
    await box.close()
    eventually(lambda: copies() == 0)


@pytest.mark.anyio
async def test_a_subscription_loses_no_event_to_a_wait_that_is_cancelled_as_it_completes(box):
    events, witness = box.events(), box.events()
    waiting = asyncio.ensure_future(anext(events))
    for _ in range(3):
        await asyncio.sleep(0)
    cohab.blocking.View(box).exec(probe("count"))
    assert waiting.cancel()
    await asyncio.wait([waiting])
    assert events.drain() == witness.drain() != []


@pytest.mark.anyio
async def test_a_function_that_cannot_be_published_is_stopped(box):
    first = await box.publish("taken", str)
    guests = Guests(box)
    with pytest.raises(cohab.InvalidError, match="taken") as _kept:
        await box.publish("taken", str)
    eventually(guests.have_all_ended)
    assert (guests.launched, await first.ask("still here")) == (1, "still here")


@pytest.mark.anyio
async def test_a_verifiers_process_outlives_its_task_only_once_it_was_handed_over():
    async with provision_runtime(CohabConfig(allow=[])) as runtime:
        guests = Guests(runtime.backend.sandbox)
        _kept = await cancel_once_complete(lambda: runtime.exec(["cat"], {}), lambda p: p.kill())
        eventually(guests.have_all_ended)

        async def borrower():
            handed_over.set_result(await runtime.exec(["cat"], {}))
            await asyncio.Future()

        handed_over = asyncio.Future()
        task = asyncio.create_task(borrower())
        server = await handed_over
        task.cancel()
        await asyncio.wait([task])
        await server.write(b"ping\n")
        assert await anext(server.stdout) == b"ping\n"


def interrupt_everywhere(call):
    """Repeats `call`, with Ctrl-C at each point in the package where Python looks for signals.

    Yields after each interruption, and at last with the result.
    """
    for point in itertools.count():
        points = itertools.count()

        def interrupt(frame, event, _, points=points, point=point):
            inside = frame.f_code.co_filename.startswith(PACKAGE)
            if inside and event in ("call", "c_return") and next(points) == point:
                raise KeyboardInterrupt

        sys.setprofile(interrupt)
        try:
            result = call()
        except KeyboardInterrupt:
            yield None
        else:
            sys.setprofile(None)
            assert point > 10
            yield result
            return


names = (f"function-{n}" for n in itertools.count())
LAUNCHES = {
    "exec": lambda box: box.exec(probe("sleep 1")),
    "spawn": lambda box: box.spawn(probe("await never"), stdin=cohab.PIPE),
    "agent": lambda box: box.agent("probe"),
    "publish": lambda box: box.publish(next(names), str),
}
# Ctrl-C may come between the making of a coroutine and its start.
NEVER_AWAITED = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")


@NEVER_AWAITED
@pytest.mark.parametrize("launch", LAUNCHES.values(), ids=LAUNCHES)
def test_ctrl_c_at_any_point_of_a_blocking_launch_leaves_no_guest(probes, launch):
    box = cohab.blocking.Sandbox(programs=probes)
    try:
        guests = Guests(box)
        for handle in interrupt_everywhere(lambda: launch(box)):
            if handle is None:
                eventually(guests.have_all_ended)
        assert guests.launched > 1
    finally:
        box.close(grace=0)


@NEVER_AWAITED
def test_ctrl_c_at_any_point_of_a_blocking_open_or_fork_leaves_no_workspace(workspaces):
    start, copies = workspaces
    with cohab.blocking.Sandbox(files=start) as box:
        alone = copies()
        for make in (box.fork, lambda: cohab.blocking.Sandbox(files=start)):
            for made in interrupt_everywhere(make):
                if made is not None:
                    assert made.listdir() == box.listdir()
                    made.close()
                eventually(lambda: copies() == alone)

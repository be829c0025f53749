"""Streaming processes, agents, and Python functions as agents."""

import asyncio
import threading

import cohab
import pytest
from support import first, probe

pytestmark = pytest.mark.anyio


async def test_lines_arrive_while_the_process_runs(box):
    script = "print one; await /go; print two; exit 3"
    process = await box.spawn(probe(script), stdout=cohab.PIPE)
    assert await process.stdout.readline() == "one\n"
    assert process.running
    await box.write("go", "")
    assert [line async for line in process.stdout] == ["two\n"]
    output = await process.wait()
    assert (output.exit_code, output.stdout, process.running) == (3, "one\ntwo\n", False)


async def test_pipes_carry_more_bytes_than_they_hold(box):
    data = bytes(range(256)) * 4096
    process = await box.spawn(probe("cat"), stdin=cohab.PIPE, stdout=cohab.PIPE)

    async def feed():
        await process.stdin.write(data)
        await process.stdin.close()

    feeding, received = asyncio.create_task(feed()), b""
    while chunk := await process.stdout.read():
        received += chunk
    await feeding
    assert received == data
    await process.wait()
    with pytest.raises(BrokenPipeError):
        await process.stdin.write("more")


async def test_a_cancelled_read_loses_nothing(box):
    process = await box.spawn(["cat"], stdin=cohab.PIPE, stdout=cohab.PIPE)
    await process.stdin.write("ready\nhal")
    assert await process.stdout.readline() == "ready\n"
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(process.stdout.readline(), 0.1)
    await process.stdin.write("f\n")
    assert await process.stdout.readline() == "half\n"


async def test_a_stream_that_is_always_ready_lets_other_tasks_run(box):
    process = await box.spawn(probe("flood 10000"), stdout=cohab.PIPE)
    # It all fits in the pipe, so no read below has to wait.
    await process.wait()
    other = asyncio.create_task(asyncio.sleep(0))
    assert [other.done() async for _ in process.stdout][-1]


async def test_leaving_a_processs_block_kills_it(box):
    async with await box.spawn(probe("spin")) as process:
        with pytest.raises(cohab.InvalidError, match=r"stdout=cohab\.PIPE"):
            _ = process.stdout
    assert not process.running
    assert (await process.wait()).exit_code == 137


async def test_an_agent_keeps_its_state_and_survives_its_own_errors(box):
    agent = await box.agent("probe", name="counter")
    replies = await asyncio.gather(*(agent.ask("count") for _ in range(200)))
    assert replies == [str(count) for count in range(1, 201)]
    with pytest.raises(cohab.AgentError, match="no way"):
        await agent.ask("print noted; fail no way")
    assert (await agent.ask("count"), agent.stdout, agent.name) == ("201", "noted\n", "counter")
    await agent.stop()
    with pytest.raises(cohab.ClosedError):
        await agent.ask("count")


async def test_publishing_keeps_an_agent_alive(box):
    await box.publish("counter", await box.agent("probe"))
    assert (await box.exec(probe("ask counter count; ask counter count"))).stdout.split() == [
        "1",
        "2",
    ]


async def test_guests_call_an_async_function_on_this_loop(box):
    loop = asyncio.get_running_loop()

    async def reward(message):
        assert asyncio.get_running_loop() is loop
        return f"{message.sender} said {message}"

    trainer = await box.publish("trainer", reward)
    output = await box.exec(probe("ask trainer hello"), name="solver")
    assert output.stdout.strip() == "solver said hello"
    assert await trainer.ask("hi") == "None said hi"


async def test_a_plain_function_does_not_block_the_loop(box):
    called, answer = threading.Event(), threading.Event()

    def slow(message):
        called.set()
        assert answer.wait(120)
        return "done"

    asking = asyncio.create_task((await box.publish("slow", slow)).ask(""))
    await asyncio.to_thread(called.wait)
    answer.set()
    assert await asking == "done"


async def test_plain_functions_of_many_sandboxes_all_run_at_once():
    # asyncio's own pool has at most 32 threads, so there the barrier would never fill.
    everyone = threading.Barrier(64)

    def meet(message):
        return str(everyone.wait(120))

    async def rollout():
        async with cohab.Sandbox() as box:
            return int(await (await box.publish("meet", meet)).ask(""))

    assert sorted(await asyncio.gather(*(rollout() for _ in range(64)))) == list(range(64))


async def test_a_plain_functions_thread_ends_with_its_agent(box):
    threads = []
    agent = await box.publish("note", lambda _: threads.append(threading.current_thread()) or "")
    await agent.ask("")
    await agent.stop()
    await asyncio.to_thread(threads[0].join, 120)
    assert not threads[0].is_alive()


async def test_what_a_function_raises_is_the_agents_error(box):
    agent = await box.publish("parse", lambda text: None if text == "none" else str(int(text)))
    with pytest.raises(cohab.AgentError, match="ValueError: invalid literal"):
        await agent.ask("x")
    with pytest.raises(cohab.AgentError, match="returned NoneType, not str"):
        await agent.ask("none")
    assert await agent.ask("07") == "7"


@pytest.mark.parametrize(
    ("error", "told"), [(StopIteration(), "StopIteration"), (OSError("\udcff"), "OSError.*udcff")]
)
async def test_awkward_exceptions_are_the_agents_error_too(box, error, told):
    def fail(message):
        raise error

    with pytest.raises(cohab.AgentError, match=told):
        await asyncio.wait_for((await box.publish("fail", fail)).ask(""), 60)


async def test_a_function_runs_on_its_callers_turn(probes):
    settings = {"allow": ["example.com"], "gate": "per-agent", "limits": {"timeout": 60}}
    async with cohab.Sandbox(programs=probes, **settings) as box:

        async def run(script):
            return (await box.exec(probe(script))).stdout.strip()

        await box.publish("run", run)
        assert (await box.exec(probe("ask run count"))).stdout.strip() == "1"


async def test_a_cycle_through_python_is_a_deadlock_error(box):
    agent, cycles = await box.agent("probe", name="guest"), []

    async def call_back(message):
        with pytest.raises(cohab.DeadlockError) as deadlock:
            await agent.ask("count")
        cycles.append(deadlock.value.cycle)
        return "refused"

    await box.publish("trainer", call_back)
    assert await agent.ask("ask trainer hello") == "refused"
    assert cycles == [["trainer", "guest", "trainer"]]


async def test_stopping_a_function_cancels_its_coroutine(box):
    events, cancelled = box.events(), asyncio.Event()
    started = asyncio.Event()

    async def forever(message):
        started.set()
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    agent = await box.publish("forever", forever)
    asking = asyncio.create_task(agent.ask(""))
    await started.wait()
    await agent.stop()
    await asyncio.wait_for(cancelled.wait(), 120)
    with pytest.raises(cohab.ClosedError):
        await asking
    await first(events, "exit", guest="forever", status="stopped")

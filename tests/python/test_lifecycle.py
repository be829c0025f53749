"""Closing, cancelling, Ctrl-C, the GIL, `os.fork` and the interpreter's exit."""

import asyncio
import gc
import signal
import threading
import weakref

import cohab
import pytest
from support import first, probe


@pytest.mark.anyio
async def test_leaving_the_block_waits_for_work_then_ends_idle_agents(probes, tmp_path):
    async with cohab.Sandbox(programs=probes, dir=tmp_path) as box:
        idle, busy = await box.agent("probe"), await box.agent("probe")
        await box.spawn(probe("sleep 200; write unwatched x"))
        asking = asyncio.create_task(busy.ask("sleep 100; echo answered"))
        not_yet_started = asyncio.create_task(box.exec(probe("sleep 100; echo ran")))
    assert (tmp_path / "unwatched").exists()
    assert (await asking, (await not_yet_started).stdout.strip()) == ("answered", "ran")
    for refused in (idle.ask("count"), box.exec(probe("count")), box.read("unwatched")):
        with pytest.raises(cohab.ClosedError):
            await refused


@pytest.mark.anyio
async def test_an_exception_in_the_block_stops_guests_at_once(probes):
    with pytest.raises(KeyError):
        async with cohab.Sandbox(programs=probes) as box:
            events = box.events()
            await box.spawn(probe("spin"))
            raise KeyError
    assert events.drain()[-1]["status"] == "stopped"


@pytest.mark.anyio
async def test_closing_stops_guests_after_the_grace_or_when_cancelled(probes):
    for close in (lambda box: box.close(0.05), lambda box: asyncio.wait_for(box.close(), 0.05)):
        box = await cohab.Sandbox(programs=probes).open()
        events = box.events()
        await box.spawn(probe("spin"))
        await asyncio.gather(close(box), return_exceptions=True)
        assert events.drain()[-1]["status"] == "stopped"


@pytest.mark.anyio
async def test_a_sandbox_must_be_opened_first():
    with pytest.raises(cohab.ClosedError, match="not open yet"):
        await cohab.Sandbox().read("f")
    with pytest.raises(TypeError, match=r"cohab\.blocking"), cohab.Sandbox():
        pass


async def with_exec(box, kept):
    await box.exec(probe("write started x; spin"), name="spinner")


async def with_spawn(box, kept):
    kept.append(await box.spawn(probe("write started x; spin"), name="spinner"))
    await asyncio.Future()


async def with_agent(box, kept):
    kept.append(await box.agent("probe", name="spinner"))
    await kept[0].ask("write started x; spin")


@pytest.mark.anyio
@pytest.mark.parametrize("work", [with_exec, with_spawn, with_agent])
async def test_cancelling_a_task_stops_its_guests_and_no_others(box, work):
    events, kept = box.events(), []
    bystander = await box.agent("probe")
    task = asyncio.create_task(work(box, kept))
    await first(events, "file.close")
    await bystander.ask("count")
    task.cancel()
    await first(events, "exit", guest="spinner")
    assert task.cancelled()
    assert await bystander.ask("count") == "2"


@pytest.mark.anyio
async def test_a_thousand_commands_at_once_all_return(probes):
    async with cohab.Sandbox(programs=probes) as box:
        outputs = await asyncio.gather(*(box.exec(probe(f"echo {n}")) for n in range(1000)))
    assert [int(output.stdout) for output in outputs] == list(range(1000))


def test_python_runs_while_a_blocking_call_waits_for_a_guest(probes, tmp_path):
    def release():
        while not (tmp_path / "started").exists():
            pass
        (tmp_path / "go").touch()

    with cohab.blocking.Sandbox(programs=probes, dir=tmp_path) as box:
        threading.Thread(target=release, daemon=True).start()
        assert box.exec(probe("write started x; await go"), timeout=120).exit_code == 0


def test_one_sandbox_serves_many_event_loops_and_keeps_none_alive(probes):
    box, loops = asyncio.run(cohab.Sandbox(programs=probes).open()), []

    async def use():
        loops.append(weakref.ref(asyncio.get_running_loop()))
        return (await box.exec(probe("count"))).stdout.strip()

    assert [asyncio.run(use()) for _ in range(3)] == ["1"] * 3
    asyncio.run(box.close())
    gc.collect()
    assert [loop() for loop in loops] == [None] * 3


SPINS = {
    "exec": "box.exec(['probe-process', SPIN])",
    "wait": "box.spawn(['probe-process', SPIN]).wait()",
    "ask": "(agent := box.agent('probe')).ask(SPIN)",
}


@pytest.mark.parametrize("call", SPINS.values(), ids=SPINS)
def test_ctrl_c_stops_the_guest_of_a_blocking_call(python, probes, call):
    process = python.start(f"""
        import cohab
        SPIN = "ask started x; spin"
        box = cohab.blocking.Sandbox(programs={ ({k: str(v) for k, v in probes.items()}) })
        box.publish("started", lambda text: print("started") or "")
        events = box.events()
        try:
            {call}
        except KeyboardInterrupt:
            next(event for event in events if event["kind"] == "exit")
            print(box.exec(["probe-process", "echo usable"]).stdout.strip())
    """)
    assert process.stdout.readline() == "started\n"
    process.send_signal(signal.SIGINT)
    assert python.finish(process) == "usable\n"


def test_ctrl_c_ends_an_asyncio_program_and_removes_its_files(python):
    process = python.start("""
        import asyncio, cohab
        async def main():
            async with cohab.Sandbox() as box:
                await box.write("marker", "")
                await box.spawn(["sh", "-c", "while :; do :; done"])
                print("started")
                await box.exec(["sleep", "1000"])
        try:
            asyncio.run(main())
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert process.stdout.readline() == "started\n"
    assert python.files_left()
    process.send_signal(signal.SIGINT)
    assert python.finish(process) == "interrupted\n"
    assert not python.files_left()


def test_the_interpreter_exits_cleanly_with_a_sandbox_open(python):
    python.run("""
        import cohab, contextlib, threading
        box = cohab.blocking.Sandbox()
        box.write("marker", "")
        box.publish("echo", lambda text: text).ask("hello")
        spinning = box.spawn(["sh", "-c", "while :; do :; done"])
        def wait():
            with contextlib.suppress(cohab.ClosedError):
                spinning.wait()
        threading.Thread(target=wait, daemon=True).start()
    """)
    assert not python.files_left()


def test_a_child_forked_before_first_use_works(python):
    output = python.run("""
        import cohab, os, sys
        cohab.Sandbox
        if child := os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        print(cohab.blocking.Sandbox().exec(["sh", "-c", "echo works"]).stdout, end="")
    """)
    assert output == "works\n"


def test_a_child_forked_after_use_is_refused_and_spares_its_parents_files(python):
    output = python.run("""
        import asyncio, cohab, gc, os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        box = cohab.blocking.Sandbox()
        box.write("marker", "still here")
        if os.fork() == 0:
            uses = [lambda: box.read("marker"), box.close, cohab.blocking.Sandbox, cohab.Host,
                    lambda: asyncio.run(cohab.Sandbox().open())]
            for use in uses:
                try:
                    use()
                except cohab.ForkedProcessError as error:
                    print("spawn" in str(error))
            del box, uses, use
            gc.collect()
            sys.exit()
        assert os.wait()[1] == 0
        print(box.read_text("marker"))
    """)
    assert output.splitlines() == ["True"] * 5 + ["still here"]

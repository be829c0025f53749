"""`cohab.blocking`."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import cohab
import pytest
from support import probe


@pytest.mark.parametrize("name", cohab.blocking.__all__)
def test_it_has_every_method_of_the_async_form_with_the_same_parameters(name):
    ours, theirs = getattr(cohab.blocking, name), getattr(cohab, name)
    for member in (member for member in dir(theirs) if member[0] != "_" and member != "open"):
        method, original = getattr(ours, member), getattr(theirs, member)
        if callable(original):
            assert list(inspect.signature(method).parameters) == list(
                inspect.signature(original).parameters
            )


def test_processes_agents_files_forks_and_events(probes):
    with cohab.blocking.Sandbox(programs=probes) as box:
        events = box.events()
        box.write("f", "text")
        agent = box.with_env({"ROLE": "judge"}).agent("probe", name="judge")
        assert agent.ask("env ROLE; read f") == "judge\ntext"
        with box.spawn(probe("cat"), stdin=cohab.PIPE, stdout=cohab.PIPE) as process:
            process.stdin.write("a\nb")
            process.stdin.close()
            assert list(process.stdout) == ["a\n", "b"]
            assert process.wait().exit_code == 0
        with box.fork() as fork:
            assert fork.read_text("f") == "text"
    assert [event["guest"] for event in events if event["kind"] == "exit"][-1] == "judge"
    with pytest.raises(cohab.ClosedError):
        agent.ask("count")


def test_a_published_function_may_call_back_into_the_sandbox(probes):
    async def shout(text):
        await asyncio.sleep(0)
        return text.upper()

    with cohab.blocking.Sandbox(programs=probes, allow=["example.com"], gate="per-agent") as box:
        box.publish("run", lambda script: box.exec(probe(script)).stdout.strip())
        box.publish("shout", shout)
        assert box.exec(probe("ask run count; ask shout hi")).stdout.split() == ["1", "HI"]


def test_threads_share_a_sandbox(probes):
    with cohab.blocking.Sandbox(programs=probes) as box, ThreadPoolExecutor(8) as threads:
        outputs = list(threads.map(box.exec, [probe("meet /here 8")] * 8))
    assert [output.exit_code for output in outputs] == [0] * 8


def test_it_works_inside_a_running_event_loop_as_in_a_notebook(probes):
    async def cell():
        with cohab.blocking.Sandbox(programs=probes) as box:
            box.publish("echo", lambda text: text)
            return box.exec(probe("ask echo hi")).stdout.strip()

    assert asyncio.run(cell()) == "hi"

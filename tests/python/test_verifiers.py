"""The runtime and the harness in the real verifiers, against a scripted model server."""

import asyncio
import os
import subprocess
import sys
import threading

import pytest
import scripted_apis as apis
import verifiers.v1 as vf
from cohab.verifiers import CohabConfig
from scripted_model import call, chunk, ending, first_task, refuse, results, say, stream, tool_names
from servers import serving
from support import DOCS, examples, sh
from verifiers.v1.errors import SandboxError
from verifiers.v1.runtimes import NetworkPolicyConfig, provision_runtime

pytestmark = pytest.mark.anyio


class Role(vf.Task):
    def runtime_env(self):
        return {"ROLE": self.data.name}


def role(name, **data):
    return Role(vf.TaskData(name=name, prompt=name, **data))


async def test_a_solver_and_a_judge_share_a_sandbox_at_once(model, make_agent):
    # Each waits for a file of the other's, so neither can finish alone.
    commands = {
        "solver": "until [ -e asked ]; do sleep 0.05; done; echo $ROLE 42 > a; mv a answer",
        "judge": "touch asked; until [ -e answer ]; do sleep 0.05; done; echo $ROLE $(cat answer)",
    }

    def script(request):
        if request["messages"][-1]["role"] == "tool":
            return say("saw " + results(request)[0])
        return call(("bash", {"command": commands[first_task(request)]}))

    model.script = script
    solver, judge = make_agent(), make_agent()
    async with solver.provision() as runtime:
        events = runtime.backend.sandbox.events()
        work, review = await asyncio.gather(
            solver.run(role("solver"), runtime=runtime), judge.run(role("judge"), runtime=runtime)
        )
        assert await runtime.read("answer") == b"solver 42\n"
    assert (work.errors, review.errors) == ([], [])
    assert "judge solver 42" in review.last_reply
    assert (work.num_turns, review.num_turns) == (2, 2)
    assert {request["authorization"] for request in model.requests} == {"Bearer test-key"}
    assert sum(event.get("program") == "llm" for event in events.drain()) == 2


@pytest.mark.parametrize("gate", ["per-connection", "per-agent"])
def test_the_example_of_a_solver_that_waits_for_a_judge(model, gate):
    def script(request):
        if request["messages"][-1]["role"] == "tool":
            return say(results(request)[0])
        if first_task(request).startswith("Grade"):
            return call(("bash", {"command": "echo $ROLE likes $(cat haiku.txt)"}))
        solve = "echo a haiku by $ROLE > haiku.txt; echo $(ask judge haiku.txt), says $ROLE"
        return call(("bash", {"command": solve}))

    model.script = script
    example = DOCS.parent / "host/python/examples/nested_judge.py"
    env = {**os.environ, "MODEL_URL": model.base_url, "MODEL_KEY": "test-key"}
    said = subprocess.check_output([sys.executable, example, "m", gate], env=env, timeout=300)
    assert said.decode().strip() == "judge likes a haiku by solver, says solver"


async def test_a_rollout_in_its_own_sandbox_is_set_up_and_scored(model, make_agent):
    class Doubling(vf.Task):
        async def setup(self, runtime):
            await runtime.write("n", b"21")

        @vf.reward
        async def doubled(self, runtime):
            return float((await runtime.run(["cat", "/app/doubled"], {})).stdout == "42\n")

    model.script = [call(("bash", {"command": "echo $(($(cat n) * 2)) > doubled"})), say("done")]
    agent = make_agent(harness={"id": "cohab-llm", "disabled_tools": ["edit_file"]})
    trace = await agent.run(Doubling(vf.TaskData(prompt="go", system_prompt="Hi.", workdir="/app")))
    assert (trace.errors, trace.reward) == ([], 1)
    assert tool_names(model.requests[0]) == ["bash", "read_file", "write_file"]
    assert model.requests[0]["messages"][0]["content"].startswith("Hi.")


async def test_an_interaction_keeps_one_conversation(model, make_agent):
    model.script = [say("one"), say("two")]
    async with make_agent().interaction(vf.Task(vf.TaskData())) as interaction:
        replies = [(await interaction.turn(text)).last_reply for text in ("a", "b")]
    assert replies == ["one", "two"]
    assert [m["content"] for m in model.requests[1]["messages"][1:]] == ["a", "one", "b"]
    assert len(interaction.trace.branches) == 1


async def test_the_turn_limit_is_a_stop_not_an_error(model, make_agent):
    model.script = lambda request: call(("bash", {"command": "true"}))
    trace = await make_agent(max_turns=2).run(role("solver"))
    assert (trace.errors, trace.num_turns, trace.stop_condition) == ([], 2, "max_turns")


class Written(vf.Task):
    @vf.reward
    async def written(self, runtime):
        return float(await runtime.read("f") == b"x")


WRITE = ("write_file", {"path": "f", "content": "x"})


@pytest.mark.parametrize(
    "last",
    [
        pytest.param(refuse(400, "maximum context length is 9 tokens"), id="context"),
        pytest.param(say("", "length"), id="output"),
        pytest.param(say(""), id="empty"),
        pytest.param(say("", "content_filter"), id="filtered"),
        pytest.param(say("I will", "tool_calls"), id="no-call"),
    ],
)
async def test_a_rollout_that_the_model_cannot_finish_is_scored(model, make_agent, last):
    model.script = [call(WRITE), last]
    trace = await make_agent().run(Written(vf.TaskData(prompt="go")))
    assert (trace.errors, trace.reward) == ([], 1)


async def test_a_refused_request_is_still_an_error(model, make_agent):
    model.script = [call(WRITE), refuse(400, "no such parameter")]
    trace = await make_agent().run(Written(vf.TaskData(prompt="go")))
    assert "no such parameter" in str(trace.errors)


MALFORMED = {"index": 0, "id": "b", "function": {"name": "bash", "arguments": '{"comm'}}
REASONED = [{"reasoning": "hm"}, {"tool_calls": [MALFORMED]}]


@pytest.mark.parametrize(
    ("dialect", "path", "script"),
    [
        (
            "chat_completions",
            "/v1/chat/completions",
            [call(WRITE), stream([*map(chunk, REASONED), *ending("tool_calls")]), say("k")],
        ),
        (
            "responses",
            "/v1/responses",
            [apis.respond(apis.REASONING, apis.FUNCTION_CALL), apis.respond(apis.output_text("k"))],
        ),
        (
            "anthropic_messages",
            "/v1/messages",
            [apis.tell(apis.THINKING, apis.TOOL_USE, reason="tool_use"), apis.tell(apis.text("k"))],
        ),
    ],
)
async def test_a_trace_with_reasoning_does_not_fork(model, make_agent, dialect, path, script):
    apis.speaking(model, path).script = list(script)
    agent = make_agent(harness={"id": "cohab-llm", "dialect": dialect})
    trace = await agent.run(Written(vf.TaskData(prompt="go")))
    assert (trace.errors, trace.reward, trace.last_reply) == ([], 1, "k")
    assert (trace.num_turns, len(trace.branches)) == (len(script), 1)


async def test_a_cancelled_rollout_leaves_no_guest_in_a_shared_sandbox(model, make_agent):
    asked = threading.Event()
    model.script = lambda request: asked.set() or call(("bash", {"command": "sleep 1000"}))
    agent = make_agent()
    async with agent.provision() as runtime:
        rollout = asyncio.create_task(agent.run(role("solver"), runtime=runtime))
        assert await asyncio.to_thread(asked.wait, 120)
        rollout.cancel()
        await asyncio.wait([rollout])
        # It would refuse if any guest were live.
        await runtime.backend.sandbox.reset()


async def test_commands_streams_and_files():
    async with provision_runtime(CohabConfig(allow=[]), env={"A": "1"}) as runtime:
        result = await runtime.with_env({"B": "2"}).run(sh("echo $A $B $C; exit 3"), {"C": "3"})
        assert (result.exit_code, result.stdout) == (3, "2 3\n")
        assert await runtime.alive()
        process = await runtime.exec(["cat"], {})
        await process.write(b"ping\n")
        assert (await anext(process.stdout), await process.poll()) == (b"ping\n", None)
        await process.terminate()
        assert await process.wait() == await process.poll() == 137
        await runtime.write("d/f", b"\xff" * 10)
        assert await runtime.read("d/f", max_bytes=10) == b"\xff" * 10
        for path, limit in (("d/f", 5), ("missing", None)):
            with pytest.raises(SandboxError, match=path):
                await runtime.read(path, max_bytes=limit)
        await runtime.run_background(sh("echo up; sleep 1000"), {}, "log")
        await runtime.run(sh("until grep -q up log; do sleep 0.05; done"), {})


async def test_a_pipeline_that_times_out_is_a_failure_however_it_is_run():
    argv = sh("sleep 1000 | cat; echo late > late")
    async with provision_runtime(CohabConfig(allow=[], limits={"timeout": 0.1})) as runtime:
        assert (await runtime.run(argv, {})).exit_code == 124
        process = await runtime.exec(argv, {})
        assert await process.wait() == 124
        await process.kill()
        assert await process.poll() == 124
        assert "late" not in await runtime.backend.sandbox.listdir()


@pytest.mark.parametrize(
    ("theirs", "allow", "block"),
    [
        ({}, ["*"], []),
        ({"allow": []}, [], []),
        ({"block": ["*"]}, [], []),
        ({"allow": ["A.example.com", "*.b.org:8080"]}, ["*.b.org:8080", "a.example.com"], []),
        ({"allow": ["https://example.com/any/path"]}, ["https://example.com:443"], []),
        ({"block": ["example.com"]}, ["*"], ["*.example.com", "example.com"]),
        ({"block": ["*.example.com", "192.0.2.1"]}, ["*"], ["*.example.com", "192.0.2.1"]),
    ],
)
async def test_a_network_policy_is_translated(theirs, allow, block):
    async with provision_runtime(CohabConfig(**theirs)) as runtime:
        relay = runtime.host_url("http://127.0.0.1:1/").rsplit("/", 2)[0]
        runtime.backend.sandbox.require(allow=[*allow, relay], block=block)


@pytest.mark.parametrize(
    "theirs",
    [
        {"allow": ["api-*.example.com"]},
        {"allow": ["*:443"]},
        {"allow": ["192.0.2.0/24"]},
        {"allow": ["ftp://example.com"]},
        {"block": ["https://example.com"]},
    ],
)
async def test_a_policy_that_cohab_cannot_express_is_refused(theirs):
    with pytest.raises(ValueError, match="cannot enforce the network rule"):
        CohabConfig(**theirs)
    with pytest.raises(ValueError, match="cannot enforce the network rule"):
        CohabConfig().with_task_network_policy(NetworkPolicyConfig(**theirs))


async def test_the_policy_cannot_change():
    async with provision_runtime(CohabConfig(allow=["example.com"])) as runtime:
        await runtime.set_network(NetworkPolicyConfig(allow=["example.com"]))
        for other in (NetworkPolicyConfig(), NetworkPolicyConfig(allow=[])):
            with pytest.raises(SandboxError, match="never changes"):
                await runtime.set_network(other)


async def test_guests_reach_the_frameworks_routes_and_no_other_local_server():
    def respond(http):
        http.reply(200, http.path.encode())

    with serving(respond) as routed, serving(respond) as other:
        async with provision_runtime(CohabConfig(allow=[])) as runtime:
            route = runtime.host_url(f"http://{routed}/v1?q=a%20b")
            await runtime.backend.prepare_execution([route])
            urls = [route, f"http://{other}/", f"{route.rsplit('/', 2)[0]}/unknown/"]
            fetched = [await runtime.run(["curl", "-fsS", url], {}) for url in urls]
    assert [result.stdout for result in fetched] == ["/v1?q=a%20b", "", ""]
    assert "404" in fetched[2].stderr


async def test_the_manuals_example_runs(model, monkeypatch):
    monkeypatch.setenv("MODEL_URL", model.base_url)
    monkeypatch.setenv("MODEL_KEY", "test-key")
    write = call(("write_file", {"path": "haiku.txt", "content": "a haiku"}))
    model.script = [write, say("done"), call(("read_file", {"path": "haiku.txt"})), say("good")]
    [(_, code)] = [block for block in examples("integrations.md") if block[0] == "verifiers"]
    await asyncio.to_thread(exec, code, {})
    assert "a haiku" in results(model.requests[-1])[0]

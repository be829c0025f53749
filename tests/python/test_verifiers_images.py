"""verifiers with an image: its own harness and judges, and a policy that changes after set-up."""

import asyncio
import json
import os
import re
import subprocess
import sys
import types
import urllib.request
from pathlib import Path

import pytest
import verifiers.v1 as vf
from cohab.verifiers import CohabConfig
from scripted_model import call, first_task, results, say
from servers import serving
from support import BASE_IMAGE, sh
from verifiers.v1.clients import ModelContext
from verifiers.v1.configs.cli.eval import EvalConfig
from verifiers.v1.errors import SandboxError
from verifiers.v1.runtimes import NetworkPolicyConfig, provision_runtime
from verifiers.v1.utils.loaders import load_environment

pytestmark = pytest.mark.anyio

OFFLINE = NetworkPolicyConfig(allow=[])


@pytest.fixture
def index():
    """The address of a package index with what the `bash` harness installs, and of `/hello`."""
    wheels = list(Path(os.environ["COHAB_TEST_IMAGES"], "wheels").glob("*.whl"))
    files = {f"/{wheel.name}": wheel for wheel in wheels}

    def respond(http):
        if http.path in files:
            return http.reply(200, files[http.path].read_bytes())
        prefix = http.path.strip("/").replace("-", "_") + "-"
        names = (wheel.name for wheel in wheels if wheel.name.lower().startswith(prefix))
        page = "".join(f'<a href="/{name}">{name}</a>' for name in names) or "hello"
        return http.reply(200, page.encode(), {"content-type": "text/html"})

    with serving(respond) as address:
        yield address


@pytest.fixture
def runtime(index):
    return {"type": "custom", "import_path": "cohab.verifiers.CohabBackend", "setup_allow": [index]}


@pytest.fixture
def bash_harness(index, model):
    # It leaves out a `content` that is empty, which the scripted model would object to.
    model.check = lambda http, request: None
    url = f"http://{index}/"
    env = {"PIP_INDEX_URL": url, "PIP_BREAK_SYSTEM_PACKAGES": "1", "UV_DEFAULT_INDEX": url}
    return {"id": "bash", "env": env}


def one_command(command_for):
    """A model that runs the command for its task, and replies with the result."""

    def script(request):
        if request["messages"][-1]["role"] == "tool":
            return say("saw " + results(request)[0])
        return call(("bash", {"command": command_for(first_task(request))}))

    return script


class Answering(vf.Task):
    @vf.reward
    async def answered(self, runtime):
        return float(await runtime.read("answer") == b"42\n")


def answering(**data):
    defaults = {"idx": 0, "prompt": "Answer", "image": BASE_IMAGE, "network": OFFLINE}
    return Answering(vf.TaskData(**defaults | data, artifacts=[vf.Artifact(source="answer")]))


@pytest.fixture
def episode(model, monkeypatch):
    """Runs an environment of verifiers' own on one task."""

    class Answers(vf.Taskset[Answering, vf.TasksetConfig]):
        def load(self):
            return [answering()]

    taskset = types.ModuleType("answers")
    taskset.Answers, taskset.__all__ = Answers, ["Answers"]
    monkeypatch.setitem(sys.modules, "answers", taskset)
    monkeypatch.setenv("MODEL_KEY", "test-key")

    async def episode(image, **env):
        client = {"base_url": model.base_url, "api_key_var": "MODEL_KEY"}
        config = EvalConfig(env={"taskset": {"id": "answers"}, **env}, model="m", client=client)
        environment = load_environment(config.env)
        context = ModelContext(client=config.client, model="m", sampling=config.sampling)
        async with environment.serving():
            [slot] = environment.slots(answering(image=image, workdir="/app"))
            done = await environment.run_slot(slot, context)
        assert done.ok, [holder.errors for holder in (done, *done.traces)]
        return {name: [t for t in done.traces if t.agent.name == name] for name in env}

    return episode


async def test_the_bash_harness_installs_itself_and_then_has_no_network(
    model, make_agent, runtime, bash_harness, index
):
    class Prepared(Answering):
        async def setup(self, runtime):
            script = f"curl -fso fetched {index}/hello && useradd -m dev && chown dev ."
            assert (await runtime.run(sh(script), {})).exit_code == 0

    command = f"echo 42 > answer; echo $PWD $(id -un; nproc; cat fetched); curl -s {index}; echo $?"
    model.script = one_command(lambda task: command)
    data = answering(resources={"cpu": 1, "memory": 2}, agent_user="dev").data
    trace = await make_agent(runtime=runtime, harness=bash_harness).run(Prepared(data))
    assert (trace.errors, trace.reward) == ([], 1)
    assert trace.last_reply.split() == ["saw", "/app", "dev", "1", "hello", "7"]


@pytest.mark.parametrize(
    ("mode", "judge", "image"),
    [("shared", "bash", BASE_IMAGE), *(("isolated", "cohab-llm", it) for it in (BASE_IMAGE, None))],
)
async def test_agentic_judge(model, episode, runtime, bash_harness, index, mode, judge, image):
    verdict = json.dumps({"verdicts": [{"name": "solved", "reason": "seen", "verdict": "yes"}]})
    judging = f"grep 42 answer && ! curl -s {index} && echo '{verdict}' > /tmp/verdict.json"
    model.script = one_command(lambda task: "echo 42 > answer" if task == "Answer" else judging)
    traces = await episode(
        image,
        id="agentic-judge",
        solver={"harness": {"id": "cohab-llm"}, "runtime": runtime, "scoring": {"mode": mode}},
        judge={"harness": bash_harness if judge == "bash" else {"id": judge}, "runtime": runtime},
    )
    [solver] = traces["solver"]
    assert {name: it.score for name, it in solver.rewards.items()} == {"answered": 1, "judge": 1}


@pytest.mark.parametrize("image", [BASE_IMAGE, None])
async def test_best_of_n_judge(model, episode, runtime, image):
    answers = ["42", "41"]
    ranking = """python3 -c '
import json, pathlib
labels = {p.name: (p / "artifacts/app/answer").read_text() for p in pathlib.Path().iterdir()}
tiers = [[label] for label in sorted(labels, key=labels.get, reverse=True)]
print(json.dumps({"ranking": tiers, "reasons": labels}))' > /tmp/verdict.json"""
    model.script = one_command(
        lambda task: (
            f"echo {answers.pop()} > answer" if task == "Answer" else f"cd /tmp/attempts; {ranking}"
        )
    )
    seat = {"harness": {"id": "cohab-llm"}, "runtime": runtime}
    traces = await episode(image, id="best-of-n-judge", n=2, agent=seat, judge=seat)
    scores = [(t.metrics["task_reward"], t.rewards["judge"].score) for t in traces["agent"]]
    assert sorted(scores) == [(0, 0), (1, 1)]


async def reaches(box, address):
    return (await box.run(["curl", "-fs", address], {})).exit_code == 0


async def test_another_borrowers_setup_never_opens_the_network_to_an_agent(
    model, make_agent, runtime, index
):
    reached = []

    class Fetching(vf.Task):
        async def setup(self, runtime):
            reached.append(await reaches(runtime, index))

    model.script = lambda request: say("done")
    agent, data = make_agent(runtime=runtime), answering().data
    async with agent.provision(Fetching(data)) as box:
        async with agent.interaction(Fetching(data), runtime=box) as first:
            await first.turn()
            assert (await agent.run(Fetching(data), runtime=box)).ok
        together = await asyncio.gather(*(agent.run(Fetching(data), runtime=box) for _ in "ab"))
        assert all(trace.ok for trace in together)
        assert not await reaches(box, index)
    assert reached[:3] == [True, False, True]


def snapshots():
    listed = subprocess.check_output([sys.executable, "-m", "cohab", "image", "ls"], text=True)
    return set(re.findall(r"cohab-rollout:\w+", listed))


async def test_scoring_has_its_own_policy_and_no_snapshot_is_left(
    model, make_agent, runtime, index
):
    class Fetching(vf.Task):
        @vf.reward
        async def fetched(self, runtime):
            return float(await reaches(runtime, index) and len(snapshots() - before) == 2)

    before = snapshots()
    model.script = one_command(lambda task: f"curl -s {index}; echo $?")
    agent = make_agent(runtime=runtime, scoring={"network": {"allow": [index]}})
    trace = await agent.run(Fetching(answering().data))
    assert (trace.errors, trace.reward, trace.last_reply.strip()) == ([], 1, "saw 7")
    assert snapshots() <= before


async def test_a_policy_changes_with_the_files_kept_unless_a_process_would_be_lost(index):
    config = CohabConfig(image=BASE_IMAGE, allow=[], setup_allow=[index])
    async with provision_runtime(config) as box:
        await box.write("kept", b"x")
        await box.set_network(OFFLINE)
        assert not await reaches(box, index)
        await box.set_network(NetworkPolicyConfig(allow=[index]))
        assert (await reaches(box, index), await box.read("kept")) == (True, b"x")
        await box.run_background(["sleep", "1000"], {}, "log")
        await box.run(sh("until pgrep -x sleep; do :; done"), {})
        with pytest.raises(SandboxError, match="would lose: sleep"):
            await box.set_network(OFFLINE)


async def test_a_server_from_setup_lives_on_only_if_setup_has_the_rollouts_policy(
    model, make_agent, runtime
):
    class Serving(Answering):
        async def setup(self, runtime):
            await runtime.run_background(["tail", "-f", "/dev/null"], {}, "log")

    model.script = one_command(lambda task: "pgrep tail && echo 42 > answer")
    trace = await make_agent(runtime=runtime).run(Serving(answering().data))
    assert re.search("would lose: .*setup_allow = ", trace.last_error.message)
    trace = await make_agent(runtime={**runtime, "setup_allow": []}).run(Serving(answering().data))
    assert (trace.errors, trace.reward) == ([], 1)


@pytest.mark.parametrize("image", [BASE_IMAGE, None])
async def test_an_exposed_port_leads_to_a_server_inside(image):
    async with provision_runtime(CohabConfig(image=image, allow=[], setup_allow=[])) as box:
        await box.write("page", b"inside")
        serve = ["python3", "-m", "http.server", "-b", "127.0.0.1", "8000"]
        await box.run_background(serve, {}, "log")
        await box.run(sh("until curl -s localhost:8000; do sleep 0.05; done"), {})
        url = await box.expose(8000) + "/page"
        assert (await asyncio.to_thread(urllib.request.urlopen, url)).read() == b"inside"


async def test_a_users_permissions_and_the_resources_apply():
    config = CohabConfig(image=BASE_IMAGE, allow=[], setup_allow=[], memory=0.25, disk=0.01)
    async with provision_runtime(config) as box:
        nobody = box.with_user("nobody")
        await nobody.write("/tmp/mine", b"\xff" * 10)
        assert (await box.run(["stat", "-c%U", "/tmp/mine"], {})).stdout == "nobody\n"
        for path, most, cause in (("/etc/shadow", None, "denied"), ("/tmp/mine", 5, "limit")):
            with pytest.raises(SandboxError, match=cause):
                await nobody.read(path, most)
        hungry = await box.run(
            ["python3", "-c", "import time; x = b'x' * 2**30; time.sleep(60)"], {}
        )
        assert "memory" in hungry.stderr.lower()
        assert (await box.run(sh("head -c 20M /dev/zero > big"), {})).exit_code != 0


@pytest.mark.parametrize(
    ("data", "harness", "cause"),
    [
        ({"image": None}, "bash", "needs an image"),
        ({"image": None, "agent_user": "dev"}, "bash", "image"),
        ({"image": "host"}, "bash", "not 'host'"),
        ({"resources": {"gpu": "A100"}}, "bash", "`gpu`"),
        ({"agent_user": "root"}, "cohab-llm", "agent_user"),
    ],
)
async def test_what_cannot_be_honoured_is_the_rollouts_error(
    make_agent, runtime, data, harness, cause
):
    trace = await make_agent(runtime=runtime, harness={"id": harness}).run(answering(**data))
    assert cause in trace.last_error.message

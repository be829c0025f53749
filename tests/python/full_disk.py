"""A full host disk is never an agent's result. Run these with `make test-full-disk`."""

import contextlib
import errno
import os
import pickle
import subprocess

import cohab
import inspect_ai
import pytest
import verifiers.v1 as vf
from cohab.verifiers import CohabConfig
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from scripted_model import call, say
from support import sh
from verifiers.v1.errors import SandboxError
from verifiers.v1.runtimes import provision_runtime

TOO_MUCH = 8 << 20
# The shell itself meets the fault.
FILL = f"printf %{TOO_MUCH}s > big"
# Only a child does, and the shell then frees the space and succeeds.
FILL_AND_HIDE = f"""python3 -c 'open("big", "wb").write(bytes({TOO_MUCH}))'; rm big; true"""
EITHER_WAY = pytest.mark.parametrize("command", [FILL, FILL_AND_HIDE], ids=["shell", "child"])


@pytest.fixture(autouse=True)
def small_disk(tmp_path, monkeypatch):
    with open("/proc/self/uid_map") as ids:
        if ids.read().split()[2] != "1":
            pytest.exit("these tests need their own namespaces; run `make test-full-disk`")
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], check=True)
    monkeypatch.setitem(os.environ, "TMPDIR", str(disk))
    yield
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_guest_that_meets_it_ends_with_an_error_that_is_not_the_guests():
    with cohab.blocking.Sandbox() as box:
        assert box.infrastructure_error is None
        with pytest.raises(cohab.InfrastructureError, match="disk is full") as raised:
            box.exec(sh(FILL))
    assert not isinstance(raised.value, cohab.GuestError)
    assert str(box.infrastructure_error) == str(raised.value)


def test_the_sandbox_remembers_it_though_a_shell_carries_on():
    with cohab.blocking.Sandbox() as box:
        with contextlib.suppress(cohab.InfrastructureError):
            box.exec(sh(FILL_AND_HIDE))
        assert isinstance(box.infrastructure_error, cohab.InfrastructureError)


def test_a_file_call_raises_an_error_that_is_still_an_os_error():
    with cohab.blocking.Sandbox() as box, pytest.raises(OSError, match="big") as raised:
        box.write("big", bytes(TOO_MUCH))
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert isinstance(error, cohab.InfrastructureError)
        assert error.errno == errno.ENOSPC


@EITHER_WAY
def test_inspect_fails_the_sample_and_tells_the_model_nothing(evaluate, command):
    solver = [use_tools(bash()), generate()]
    task = inspect_ai.Task(
        [Sample("Go", target="x")], solver=solver, scorer=includes(), sandbox="cohab"
    )
    [sample] = evaluate(task, [("bash", {"command": command})], fail_on_error=False).samples
    assert "disk is full" in sample.error.message
    assert not sample.scores
    assert sum(event.event == "model" for event in sample.events) == 1


class Constant(vf.Task):
    @vf.reward
    async def nothing(self):
        return 0.0


@pytest.mark.anyio
@EITHER_WAY
@pytest.mark.parametrize("max_turns", [1, 5], ids=["stopped", "finished"])
async def test_verifiers_fails_the_rollout_and_gives_no_reward(
    model, make_agent, command, max_turns
):
    model.script = [call(("bash", {"command": command})), say("done")]
    trace = await make_agent(max_turns=max_turns).run(Constant(vf.TaskData(prompt="go")))
    assert (trace.ok, trace.rewards, trace.last_error.type) == (False, {}, "SandboxError")
    assert "disk is full" in trace.last_error.message


@pytest.mark.anyio
@EITHER_WAY
async def test_verifiers_runtime_raises_for_that_call_and_every_later_one(command):
    async with provision_runtime(CohabConfig(allow=[])) as runtime:
        await runtime.write("small", b"")
        process = await runtime.exec(sh(command), {})
        later = [runtime.run(["true"], {}), runtime.read("small"), runtime.write("small", b"")]
        for use in (process.wait(), *later):
            with pytest.raises(SandboxError, match="disk is full"):
                await use

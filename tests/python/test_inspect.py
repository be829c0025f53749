"""`sandbox="cohab"` in the real Inspect. Nothing here imports the adapter before Inspect does."""

import asyncio

import cohab
import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, python
from inspect_ai.util import (
    OutputLimitExceededError,
    SandboxEnvironmentSpec,
    SandboxTimeoutError,
    SandboxUserUnsupportedError,
    sandbox,
)
from inspect_ai.util._sandbox import self_check
from support import DOCS, examples, probe, sh

# docs/integrations.md gives the reasons.
CANNOT_APPLY = {
    "test_exec_as_user",
    "test_read_file_as_user",
    "test_write_file_as_user",
    "test_read_file_not_allowed",
    "test_write_text_file_without_permissions",
    "test_write_binary_file_without_permissions",
    "test_exec_permission_error",
}


@pytest.fixture
def probing(probes):
    return {name: str(path) for name, path in probes.items()}


@pytest.mark.anyio
@pytest.mark.parametrize("name", self_check.__all__)
async def test_self_check(name, start, request):
    if name in CANNOT_APPLY:
        refusal = SandboxUserUnsupportedError if name.endswith("as_user") else AssertionError
        request.applymarker(pytest.mark.xfail(strict=True, raises=refusal))
    environment = await start()
    # Three checks take these files of a Linux image for granted.
    for path in ("/etc/passwd", "/usr/bin/env"):
        await environment.write_file(path, "")
    await getattr(self_check, name)(environment)


def test_the_manual_lists_each_check_that_cannot_apply():
    manual = (DOCS / "integrations.md").read_text()
    assert all(f"`{name}`" in manual for name in CANNOT_APPLY)


@pytest.mark.anyio
async def test_more_commands_than_any_limit_all_finish(start):
    few_guests, default = await start(limits={"guests": 8}), await start()
    commands = [few_guests.exec(sh(f"echo {n} | cat | cat")) for n in range(50)]
    commands += [default.exec(["echo", str(n)]) for n in range(50, 1200)]
    results = await asyncio.wait_for(asyncio.gather(*commands), 300)
    assert [result.stdout for result in results] == [f"{n}\n" for n in range(1200)]


@pytest.mark.anyio
async def test_a_command_that_timed_out_is_gone_with_its_children(start, probing):
    environment = await start(programs=probing)
    events = environment.sandbox.events()
    with pytest.raises(SandboxTimeoutError) as timeout:
        await environment.exec(probe("spawn spin; print so far; spin"), timeout=2)
    assert (timeout.value.reason, timeout.value.truncated_output) == ("command", "so far\n")
    kinds = [event["kind"] for event in events.drain()]
    assert kinds.count("launch") == kinds.count("exit") == 2


@pytest.mark.anyio
async def test_faults_are_failed_commands_and_host_paths_are_not_programs(start, probing):
    environment = await start(programs=probing, limits={"output": "4KiB"})
    crashed = await environment.exec(probe("trap"))
    assert (crashed.returncode, "trapped" in crashed.stderr) == (134, True)
    assert (await environment.exec([probing["probe-process"], "echo hi"])).returncode == 127
    assert "NUL" in (await environment.exec(sh("echo \0"))).stderr
    with pytest.raises(OutputLimitExceededError, match="4KiB"):
        await environment.exec(probe("flood 10000"))


@pytest.mark.anyio
async def test_a_toml_file_configures_it_with_paths_beside_the_file(start, tmp_path, monkeypatch):
    (tmp_path / "start").mkdir()
    (tmp_path / "start/f").write_text("copied")
    [(_, settings)] = [
        block for block in examples("integrations.md", "toml") if block[0] == "Inspect"
    ]
    config = tmp_path / "cohab.toml"
    config.write_text("\ufeff" + settings, newline="\r\n")
    monkeypatch.delenv("API_KEY", raising=False)
    with pytest.raises(cohab.InvalidError, match="API_KEY"):
        await start(str(config))
    monkeypatch.setenv("API_KEY", "s3cret-value")
    environment = await start(str(config))
    copied, placeholder = (await environment.exec(sh("echo $(cat f) $API_KEY"))).stdout.split()
    assert copied == "copied" and "s3cret" not in placeholder
    config.write_text("alow = []")
    with pytest.raises(cohab.InvalidError, match="alow"):
        await start(str(config))


def test_the_manuals_task_takes_its_settings_from_a_file_or_an_object(evaluate, tmp_path):
    [(_, code)] = [block for block in examples("integrations.md") if block[0] == "Inspect"]
    (tmp_path / "add.py").write_text(code)
    (tmp_path / "cohab.toml").write_text('env = { FROM = "file" }')
    calls = [("bash", {"command": "echo $FROM $(awk '{ n += $1 } END { print n }' numbers.txt)"})]
    assert evaluate("add.py", calls).samples[0].output.completion == "file 42\n"

    from cohab.inspect import CohabConfig

    config = CohabConfig(env={"FROM": "object"}, mounts=[cohab.Mount("logs", "/logs", True)])
    log = evaluate("add.py", calls, sandbox=SandboxEnvironmentSpec("cohab", config))
    assert (log.samples[0].output.completion, log.eval.sandbox.config) == ("object 42\n", config)


def test_an_eval_with_the_bash_and_python_tools(evaluate):
    calls = [
        ("bash", {"command": "cat numbers.txt from-setup | sort -n > sorted; wc -l < sorted"}),
        ("python", {"code": "n = sum(map(int, open('sorted')))\nopen('sum', 'w').write(str(n))"}),
    ]
    sandboxes = []

    @scorer(metrics=[accuracy()])
    def wrote_the_sum():
        async def score(state, target):
            from cohab.inspect import CohabEnvironment

            sandboxes.append(sandbox().as_type(CohabEnvironment).sandbox)
            return Score(value=float(await sandbox().read_file("sum") == target.text))

        return score

    setup = "#!/usr/bin/env bash\necho 100 > from-setup\n"
    samples = [
        Sample("Add", target=str(101 + n), files={"numbers.txt": f"{n}\n1\n"}, setup=setup)
        for n in range(4)
    ]
    task = inspect_ai.Task(
        samples,
        solver=[use_tools(bash(), python()), generate()],
        scorer=wrote_the_sum(),
        sandbox="cohab",
    )
    log = evaluate(task, calls)
    assert log.results.scores[0].metrics["accuracy"].value == 1
    assert [m.text for m in log.samples[0].messages if m.role == "tool"] == ["3\n", ""]
    assert len({box.id for box in sandboxes}) == 4
    for box in sandboxes:
        with pytest.raises(cohab.ClosedError):
            asyncio.run(box.read("sum"))

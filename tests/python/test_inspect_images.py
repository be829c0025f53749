"""Inspect tasks that were written for its Docker provider, and its native tools."""

import json
import os

import anyio
import cohab
import inspect_ai
import pytest
from cohab.inspect import CohabEnvironment
from inspect_ai.agent import agent, sandbox_agent_bridge
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash, bash_session, text_editor, tool
from inspect_ai.util import (
    ComposeConfig,
    ComposeService,
    SandboxEnvironmentSpec,
    SandboxUserUnsupportedError,
    sandbox,
    sandbox_service,
)
from inspect_ai.util._sandbox import self_check
from servers import serving
from support import BASE_IMAGE, DOCS, examples, sh

# `make test-wheel-as-user` has one id.
HAS_USERS = os.geteuid() == 0
needs_users = pytest.mark.skipif(not HAS_USERS, reason="the jail has one id")
# Root may read and write anything, in Docker too.
ROOT_FAILS = {
    "test_read_file_not_allowed",
    "test_write_text_file_without_permissions",
    "test_write_binary_file_without_permissions",
}
DOCKERFILE = f"""
FROM {BASE_IMAGE}
ARG GREETING=hello
RUN useradd --create-home dev && echo $GREETING > /greeting
WORKDIR /work
"""


@pytest.fixture
def compose(tmp_path, start):
    """Starts a service with these keys, and by default the base image."""

    async def compose(top=None, metadata=None, **keys):
        service = keys if "build" in keys else {"image": BASE_IMAGE, **keys}
        (tmp_path / "Dockerfile").write_text(DOCKERFILE)
        path = tmp_path / "compose.yaml"
        path.write_text(json.dumps({"services": {"default": service}, **(top or {})}))
        return await start(str(path), metadata=metadata)

    return compose


async def prints(environment, script, **options):
    result = await environment.exec(sh(script), **options)
    assert result.success, result.stderr
    return result.stdout.strip()


@needs_users
@pytest.mark.anyio
@pytest.mark.parametrize("name", self_check.__all__)
async def test_self_check(name, compose, request):
    if name in ROOT_FAILS:
        assert f"`{name}`" in (DOCS / "integrations.md").read_text()
        request.applymarker(pytest.mark.xfail(strict=True, raises=AssertionError))
    await getattr(self_check, name)(await compose(network_mode="none"))


@needs_users
@pytest.mark.anyio
@pytest.mark.parametrize("name", sorted(ROOT_FAILS))
async def test_the_checks_that_root_fails_pass_for_another_user(name, compose):
    await getattr(self_check, name)(await compose(build=".", user="dev", working_dir="/home/dev"))


@pytest.mark.anyio
async def test_a_user_that_cannot_be_had_is_refused(compose):
    environment = await compose()
    user, cause = ("nobody-here", "has no user") if HAS_USERS else ("nobody", "subuid")
    for call in (environment.exec(["id"], user=user), environment.read_file("f", user=user)):
        with pytest.raises(SandboxUserUnsupportedError, match=cause):
            await call
    with pytest.raises(SandboxUserUnsupportedError, match=cause):
        await compose(user=user)


@needs_users
@pytest.mark.anyio
async def test_an_images_own_user_owns_the_files_and_root_can_still_be_had(start, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/Dockerfile").write_text(DOCKERFILE + "USER dev\nWORKDIR /home/dev")
    (tmp_path / "cohab.toml").write_text('image = "./app"')
    environment = await start(str(tmp_path / "cohab.toml"))
    await environment.write_file("a/mine", "")
    await environment.write_file("a/roots", "", user="root")
    assert await prints(environment, "echo $PWD $(stat -c %U a/*)") == "/home/dev dev root"
    with pytest.raises(PermissionError):
        await environment.write_file("a/roots", "changed")


@pytest.mark.anyio
async def test_a_snapshot_without_native_programs_is_an_image_too(start):
    first = await start()
    await first.write_file("f", "kept")
    environment = await start(image=await first.sandbox.snapshot())
    assert await environment.read_file("f") == (await environment.exec(["/bin/cat", "f"])).stdout
    assert await environment.read_file("f") == "kept"


@pytest.mark.anyio
async def test_a_service_is_built_and_given_its_settings(compose, tmp_path, monkeypatch):
    monkeypatch.setenv("OF_THE_HOST", "host")
    (tmp_path / ".env").write_text("BESIDE=beside\n")
    (tmp_path / "more.env").write_text("\ufeffFILED=filed\r\nCOUNT=0\r\n")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/f").write_text("mounted")
    environment = await compose(
        {"version": "3", "volumes": {"cache": None}},
        {"the flag": "flag"},
        build={"context": ".", "args": {"GREETING": "${UNSET:-${BESIDE}}"}},
        init=True,
        env_file="more.env",
        environment={"COUNT": 7, "OF_THE_HOST": None, "a.b": "$$ $SAMPLE_METADATA_THE_FLAG"},
        volumes=["./data:/data:ro", "cache:/cache"],
        cpus=0.5,
        mem_limit="0.25gb",
    )
    script = "echo $PWD $(cat /greeting /data/f) $FILED $COUNT $OF_THE_HOST $(nproc) /cache/"
    assert await prints(environment, script) == "/work beside mounted filed 7 host 1 /cache/"
    assert (await environment.exec(["printenv", "a.b"])).stdout == "$ flag\n"
    assert await prints(environment, "touch /cache/f; touch /data/g || echo no") == "no"
    hungry = await environment.exec(["python3", "-c", "import time; b'x' * 2**30; time.sleep(60)"])
    assert not hungry.success and "memory" in hungry.stderr.lower()
    assert (await environment.exec(["no-such-program"])).returncode == 127
    assert (
        await environment.exec([os.environ["COHAB_WASM"] + "/test_probe.wasm"])
    ).returncode == 127


@pytest.mark.anyio
async def test_a_compose_files_values_mean_what_they_do_to_docker(start, tmp_path, monkeypatch):
    monkeypatch.setenv("PASSED", "passed")
    (tmp_path / ".env").write_text("BESIDE=beside\n")
    (tmp_path / "more.env").write_text("E=$BESIDE\nF='${BESIDE}'\nG=\"$E!\" # a note\nPASSED\n")
    (tmp_path / "flag.txt").write_text("flag")
    (tmp_path / "compose.yaml").write_text(f"""
x-shared: &shared
  A: yes
  B: 12:30
services:
  default:
    image: {BASE_IMAGE}
    init: yes
    restart: no
    cpus: 0.5
    volumes: [./flag.txt:/secret/flag:ro]
    env_file: [more.env, {{path: missing.env, required: false}}]
    environment:
      <<: *shared
      C: 2024-01-01
      D: 3.10
networks:
  default:
    internal: yes
""")
    environment = await start(str(tmp_path / "compose.yaml"))
    shown = await prints(environment, "echo $A $B $C $D $E $F $G $PASSED $(cat /secret/flag)")
    assert shown == "yes 12:30 2024-01-01 3.10 beside ${BESIDE} beside! passed flag"
    assert environment.sandbox.policy.allow == []


@pytest.mark.anyio
async def test_a_service_is_ready_before_its_sample_starts(compose):
    serve = "sh -c 'sleep 1.5; exec python3 -m http.server -b 127.0.0.1 8000'"
    check = {"test": "curl -fs localhost:8000/etc/passwd", "interval": "100ms", "retries": 600}
    server = await compose(command=serve, healthcheck=check)
    assert "root" in await prints(server, "curl -fs localhost:8000/etc/passwd")
    slow = ["sh", "-c", 'sleep 1.5; echo ready > /f; exec "$$@"', "sh"]
    assert (
        await (await compose(entrypoint=slow, command="sleep infinity")).read_file("f") == "ready\n"
    )
    shell = await compose(tty=True, stdin_open=True)
    assert "pts" in await prints(shell, "ps -o tty= -C bash")
    with pytest.raises(cohab.CohabError, match="command failed with exit code 3: why"):
        await compose(command="sh -c 'echo why; exit 3'")
    with pytest.raises(cohab.CohabError, match="healthcheck"):
        await compose(healthcheck={"test": ["CMD", "false"], "interval": "10ms"})


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("keys", "allow"),
    [
        ({}, ["*"]),
        ({"network_mode": "none"}, []),
        ({"networks": ["n"], "top": {"networks": {"n": {"internal": True}}}}, []),
        ({"networks": ["n"], "top": {"networks": {"n": {"driver": "bridge"}}}}, ["*"]),
    ],
)
async def test_a_service_has_the_network_that_docker_would_give_it(compose, keys, allow):
    assert (await compose(**keys)).sandbox.policy.allow == allow


@pytest.mark.anyio
async def test_cohabs_settings_apply_to_a_dockerfiles_build_and_sandbox(start, tmp_path):
    with serving(lambda http: http.reply(200, b"fetched")) as server:
        (tmp_path / "Dockerfile").write_text(f"FROM {BASE_IMAGE}\nRUN curl -fso /f {server}")
        (tmp_path / "cohab.toml").write_text(f'docker = "Dockerfile"\nallow = ["{server}"]')
        environment = await start(str(tmp_path / "cohab.toml"))
    assert await environment.read_file("f") == "fetched"
    assert environment.sandbox.policy.allow == [server]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"privileged": True}, "`privileged: true`"),
        ({"ports": ["80:80"]}, "`ports`"),
        ({"cap_add": ["SYS_PTRACE"]}, "`cap_add`"),
        ({"dns": "192.0.2.1"}, "does not support 'dns'"),
        ({"network_mode": "host"}, "`network_mode: host`"),
        ({"deploy": {"resources": {"reservations": {}}}}, "`deploy.resources.reservations`"),
        ({"build": {"ssh": ["default"]}}, "'ssh'"),
        ({"build": "missing"}, "`build.context`"),
        ({"volumes": [".:/src"]}, "write to the host"),
        ({"volumes": ["./missing:/data:ro"]}, "volume /data does not exist"),
        ({"env_file": [{"path": "a", "format": "raw"}]}, "`env_file.format`"),
        ({"env_file": "Dockerfile"}, "of Dockerfile is not NAME=VALUE"),
        ({"mem_limit": "lots"}, "`mem_limit`"),
        ({"image": "host"}, "not 'host'"),
        ({"image": "/"}, "not '/'"),
        ({"user": "${NO_SUCH_VARIABLE:?say who}"}, "NO_SUCH_VARIABLE needs a value: say who"),
        ({"user": "${OPEN"}, "never closed"),
        ({"top": {"include": ["other.yaml"]}}, "'include'"),
        (
            {"top": {"services": {"a": {}, "b": {}}}},
            "one of `services`.*a, b.*empty cohab.toml",
        ),
    ],
)
async def test_what_cannot_be_honoured_is_refused_by_name(compose, keys, named):
    with pytest.raises(cohab.InvalidError, match=f"compose.yaml: .*{named}"):
        await compose(**keys)


@pytest.fixture
def settings(request, tmp_path):
    """A task's `sandbox`, with a Dockerfile or with no image."""
    (tmp_path / "Dockerfile").write_text(DOCKERFILE)
    (tmp_path / "none.toml").write_text("")
    return ("cohab", str(tmp_path / getattr(request, "param", "Dockerfile")))


either_way = pytest.mark.parametrize("settings", ["Dockerfile", "none.toml"], indirect=True)


def tool_results(log):
    return [message for message in log.samples[0].messages if message.role == "tool"]


def test_the_manuals_compose_task_runs_with_only_the_provider_changed(evaluate, tmp_path):
    [(_, text)] = examples("integrations.md", "yaml")
    (tmp_path / "compose.yaml").write_text(text)
    (tmp_path / "Dockerfile").write_text(DOCKERFILE)
    sample = Sample("Go", target="hello 42", files={"n": "40"}, setup="echo $(($(cat n) + 2)) > m")
    task = inspect_ai.Task(
        [sample],
        None,
        [use_tools(bash()), generate()],
        scorer=includes(),
        sandbox=("docker", "compose.yaml"),
    )
    fetch = "curl -s --retry 99 --retry-delay 1 --retry-connrefused localhost:8000/m"
    calls = [
        ("bash", {"command": "python3 -m http.server -b 127.0.0.1 8000 > /dev/null 2>&1 &"}),
        (
            "bash",
            {"command": f"echo $(cat /greeting; {fetch})"},
        ),
    ]
    log = evaluate(task, calls, sandbox="cohab")
    assert log.samples[0].scores["includes"].value == "C"


def test_samples_share_one_build_though_the_log_changes_its_context(evaluate, tmp_path):
    (tmp_path / "Dockerfile").write_text(
        f"FROM {BASE_IMAGE}\nCOPY . /app\nRUN cat /proc/sys/kernel/random/uuid > /built"
    )
    task = inspect_ai.Task([Sample("Go") for _ in range(3)], solver=[use_tools(bash()), generate()])
    calls = [("bash", {"command": "cat /built"})]
    log = evaluate(task, calls, sandbox="cohab", max_samples=1, log_buffer=1)
    [built] = {sample.output.completion for sample in log.samples}
    assert len(built.strip()) == 36


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("given", "settings", "warning"),
    [
        ("one/Dockerfile", "block = ['example.com']", "cohab.toml does not apply"),
        ("cohab.toml", "block = ['example.com']", 'add docker = "Dockerfile"'),
        ("cohab.toml", "docker = 'Dockerfile'", None),
        ("cohab.toml", "", None),
    ],
)
async def test_a_file_that_inspect_leaves_out_is_named(tmp_path, caplog, given, settings, warning):
    (tmp_path / "one").mkdir()
    for name in ("Dockerfile", "one/Dockerfile"):
        (tmp_path / name).write_text(f"FROM {BASE_IMAGE}")
    (tmp_path / "cohab.toml").write_text(settings)
    await CohabEnvironment.task_init("task", str(tmp_path / given))
    assert warning in caplog.text if warning else not caplog.text
    await CohabEnvironment.task_cleanup("task", None, cleanup=False)
    assert "--no-sandbox-cleanup" in caplog.text


def test_each_sample_may_bring_a_compose_object(evaluate):
    def sample(word):
        service = ComposeService(image=BASE_IMAGE, environment={"WORD": word}, network_mode="none")
        spec = SandboxEnvironmentSpec("docker", ComposeConfig(services={"box": service}))
        return Sample("Go", target=f"{word} x", sandbox=spec, files={"box:f": "x"})

    task = inspect_ai.Task(
        [sample("a"), sample("b")], None, [use_tools(bash()), generate()], scorer=includes()
    )
    log = evaluate(task, [("bash", {"command": "echo $WORD $(cat f)"})], sandbox="cohab")
    assert [sample.scores["includes"].value for sample in log.samples] == ["C", "C"]


def test_the_session_and_the_editor(evaluate, settings):
    user = "dev" if HAS_USERS else None
    tools = use_tools(bash_session(user=user, wait_for_output=1), text_editor(user=user))
    calls = [
        ("text_editor", {"command": "create", "path": "/tmp/f", "file_text": "one\n"}),
        (
            "text_editor",
            {"command": "str_replace", "path": "/tmp/f", "old_str": "one", "new_str": "two"},
        ),
        ("bash_session", {"action": "type_submit", "input": "cd /tmp; kept=yes"}),
        (
            "bash_session",
            {"action": "type_submit", "input": "echo $kept $(cat f; stat -c %U f; id -un)"},
        ),
    ]
    log = evaluate(
        inspect_ai.Task([Sample("Go")], None, [tools, generate()], sandbox=settings), calls
    )
    assert f"yes two {user or 'root'} {user or 'root'}" in tool_results(log)[-1].text


@solver
def remote():
    async def solve(state, generate):
        process = await sandbox().exec_remote(sh("echo started; sleep 1000"))
        first = await anext(process)
        await process.kill()
        ended = await sandbox().exec_remote(sh("pwd; exit 3"), stream=False)
        state.output.completion = f"{first.data}{ended.stdout}{ended.returncode}"
        return state

    return solve


# Inspect does not wait for its bridge to listen.
ASK_THE_BRIDGE = """
curl -sS --retry 99 --retry-delay 1 --retry-connrefused localhost:$0/v1/messages --json '
    {"model": "inspect", "max_tokens": 9, "messages": [{"role": "user", "content": "echo this"}]}'
"""


@agent
def bridged():
    async def execute(state):
        async with sandbox_agent_bridge(state) as bridge:
            result = await sandbox().exec(["sh", "-c", ASK_THE_BRIDGE, str(bridge.port)])
            assert "echo this" in result.stdout, result
            return bridge.state

    return execute


@pytest.mark.parametrize(("make", "said"), [(remote, "started\n/work\n3"), (bridged, "echo this")])
def test_exec_remote_and_the_agent_bridge(evaluate, settings, make, said):
    log = evaluate(inspect_ai.Task([Sample("Go")], solver=make(), sandbox=settings), [])
    assert log.samples[0].output.completion == said


@pytest.mark.parametrize("settings", ["none.toml"], indirect=True)
@pytest.mark.parametrize(
    ("make", "calls"),
    [
        (remote, []),
        (bridged, []),
        (lambda: [use_tools(bash_session()), generate()], [("bash_session", {"action": "read"})]),
        (
            lambda: [use_tools(text_editor()), generate()],
            [("text_editor", {"command": "view", "path": "/"})],
        ),
        (lambda: [use_tools(bash(user="dev")), generate()], [("bash", {"command": "id"})]),
    ],
    ids=["exec_remote", "bridge", "bash_session", "text_editor", "user"],
)
def test_what_needs_an_image_says_so(evaluate, settings, make, calls):
    task = inspect_ai.Task([Sample("Go")], solver=make(), sandbox=settings)
    assert "needs an image" in evaluate(task, calls, fail_on_error=False).samples[0].error.message


@pytest.mark.anyio
async def test_a_background_command_says_that_it_needs_an_image(start):
    assert "needs an image" in (await (await start()).exec(sh("sleep 9 > f 2>&1 &"))).stderr


CLIENT = """
import sys
sys.path.append("/var/tmp/sandbox-services/counter")
from counter import call_counter
print(call_counter("length", text="x" * (11 << 20)))
"""


@either_way
def test_a_sandbox_service_takes_a_request_over_the_usual_limit(evaluate, settings):
    @solver
    def serve():
        async def length(text):
            return len(text)

        async def solve(state, generate):
            started, answers = anyio.Event(), []

            async def run_service():
                until = lambda: bool(answers)  # noqa: E731
                await sandbox_service("counter", [length], until, sandbox(), started=started)

            async with anyio.create_task_group() as tasks:
                tasks.start_soon(run_service)
                await started.wait()
                answers.append(await sandbox().exec(["python3", "-c", CLIENT], timeout=240))
            state.output.completion = answers[0].stdout + answers[0].stderr
            return state

        return solve

    log = evaluate(inspect_ai.Task([Sample("Go")], solver=serve(), sandbox=settings), [])
    assert log.samples[0].output.completion == f"{11 << 20}\n"


@tool
def files():
    async def execute(action: str, path: str):
        """Uses a path.

        Args:
            action: read, write or enter.
            path: The path.
        """
        path = path.replace("HALF", "\ud83d")
        if action == "enter":
            return (await sandbox().exec(["pwd"], cwd=path)).stderr
        return await (
            sandbox().read_file(path) if action == "read" else sandbox().write_file(path, "")
        )

    return execute


@either_way
def test_a_models_bad_path_is_a_tool_error(evaluate, settings):
    paths = ["a\0b", "x" * 300, "x/" * 3000, "file/below", "file/two/below", "loop", "HALF"]
    actions = ("read", "write", "enter")
    calls = [("files", {"action": action, "path": path}) for action in actions for path in paths]
    sample = Sample("Go", files={"file": "x"}, setup="ln -s loop loop")
    task = inspect_ai.Task([sample], None, [use_tools(files()), generate()], sandbox=settings)
    results = tool_results(evaluate(task, calls))
    said = [result.error.message if result.error else result.text for result in results]
    assert [result.error is not None for result in results] == [True] * 14 + [False] * 7
    assert all("too long" in text for text in said[1::7] + said[2::7])
    assert all("Not a directory" in text for text in said[3::7] + said[4::7])
    assert all(said)

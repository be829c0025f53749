"""`cohab mcp`, through the official MCP client."""

import asyncio
import base64
import json
import os
import subprocess
import threading

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp_client import BAD_REQUESTS, OPENING, until, use, with_command
from scripted_model import say
from servers import serving

pytestmark = pytest.mark.anyio

BUILT_IN = [
    "bash",
    "read_file",
    "write_file",
    "edit_file",
    "list_files",
    "shell",
    "read_job",
    "stop_job",
]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def connect(cohab):
    def connect(*flags, env=None, mode="auto"):
        server = StdioServerParameters(
            command=str(cohab.binary),
            args=["mcp", *cohab.sandbox_flags, *flags],
            env={**os.environ, **(env or {})},
        )
        return Client(server, mode=mode, read_timeout_seconds=600)

    return connect


def exits(cohab):
    """How guests have ended so far. The log's last line may be incomplete."""
    events = map(json.loads, cohab.event_log.read_bytes().split(b"\n")[:-1])
    return [event["status"] for event in events if event["kind"] == "exit"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_tools_share_one_sandbox(connect, cohab, mode):
    async with connect(mode=mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == BUILT_IN
        assert await use(client, "list_files", path="/tmp") == (False, "[empty directory]")
        await use(client, "write_file", path="a/é.txt", content="one\r\ntwo\r\n")
        await use(client, "edit_file", path="a/é.txt", old_text="two\n", new_text="2\n")
        script = "cat a/é.txt; mkdir a/d; ln -s é.txt a/link; echo warning >&2"
        assert await use(client, "bash", command=script) == (False, "one\r\n2\r\nwarning\n")
        assert await use(client, "read_file", path="/a/link", start_line=2) == (False, "2\r\n")
        assert await use(client, "list_files", path="a") == (False, "d/\nlink@\né.txt\n")
    assert (cohab.workspace / "a/é.txt").read_bytes() == b"one\r\n2\r\n"


async def test_the_description_says_what_the_sandbox_has_and_may_reach(connect, tmp_path):
    (tmp_path / "data").mkdir()
    flags = ["--dir-ro", f"{tmp_path}/data::/data", "--timeout", "30s", "--allow", "127.0.0.1:9"]
    async with connect(*flags, "--secret", "TOKEN@127.0.0.1:9", env={"TOKEN": "hush"}) as client:
        description = (await client.list_tools()).tools[0].description
    for fact in ["python3", "only: 127.0.0.1:9.", "/data is a read-only", "at most 30s", "TOKEN"]:
        assert fact in description
    assert "hush" not in description
    async with connect() as client:
        assert "There is no network" in (await client.list_tools()).tools[0].description


async def test_calls_run_at_once_each_with_its_own_variables(connect):
    script = 'echo > "/tmp/$ME"; until [ -e /tmp/a -a -e /tmp/b -a -e /tmp/c ]; do sleep 0.01; done'
    script += '; echo "$ME $SHARED"'
    async with connect("--env", "SHARED=all") as client:
        calls = (use(client, "bash", command=script, env={"ME": name}) for name in "abc")
        assert await asyncio.gather(*calls) == [(False, f"{name} all\n") for name in "abc"]
        assert await use(client, "bash", command='echo "[$ME]"') == (False, "[]\n")


async def test_concurrent_edits_of_one_file_all_count(connect, cohab):
    (cohab.workspace / "f").write_text("".join(f"<{n}>" for n in range(20)))
    async with connect() as client:
        edits = [{"path": "f", "old_text": f"<{n}>", "new_text": "."} for n in range(20)]
        await asyncio.gather(*(use(client, "edit_file", **edit) for edit in edits))
    assert (cohab.workspace / "f").read_text() == "." * 20


async def test_a_failure_is_a_result(connect, cohab, tmp_path):
    (tmp_path / "outside").write_text("private")
    (cohab.workspace / "link").symlink_to("../outside")
    (cohab.workspace / "f").write_text("keep")
    cases = [
        ("bash", {"command": "echo no; exit 3"}, "no\n[exit code 3]"),
        ("bash", {"command": "while :; do :; done", "timeout": 0.2}, "[timed out after 200ms]"),
        ("bash", {"command": "true", "timeout": -1}, "above zero"),
        ("bash", {}, "missing field `command`"),
        ("read_file", {"path": "none"}, "none"),
        ("read_file", {"path": "/"}, "not a regular file"),
        ("read_file", {"path": "link"}, "link"),
        ("read_file", {"path": "../outside"}, "outside"),
        ("edit_file", {"path": "f", "old_text": "x", "new_text": ""}, "does not occur"),
        ("edit_file", {"path": "f", "old_text": "p", "new_text": "x" * 200_000}, "disk"),
        ("list_files", {"path": "none"}, "none"),
        ("list_files", {"depth": 2}, "unknown field `depth`"),
        ("read_job", {"job": 1}, "no job 1"),
    ]
    async with connect("--disk", "64KiB") as client:
        for tool, arguments, expected in cases:
            failed, text = await use(client, tool, **arguments)
            assert failed and expected in text and "private" not in text, (tool, text)
    assert (cohab.workspace / "f").read_text() == "keep"


async def test_an_unknown_tool_is_an_error_of_the_protocol(connect):
    async with connect() as client:
        with pytest.raises(MCPError, match='no tool "browse"') as raised:
            await client.call_tool("browse", {})
    assert raised.value.code == -32602


async def test_a_session_keeps_its_state_through_a_timeout_and_a_cancellation(connect, cohab):
    async with connect() as client:
        await use(client, "shell", command="mkdir d; cd d; x=1; sleep 500 &")
        late = await use(client, "shell", command="echo so far; sleep 500", timeout=0.5)
        assert late == (True, "so far\n[timed out after 500ms]")
        call = asyncio.create_task(use(client, "shell", command="touch started; sleep 500"))
        await until((cohab.workspace / "d/started").exists)
        call.cancel()
        state = await use(client, "shell", command="echo $x $PWD; kill %1; exit 3")
        assert state == (True, "1 /d\n[exit code 3]")
        _, fresh = await use(client, "shell", command="echo [$x]")
        assert fresh == "[the last shell had ended, so this ran in a new one]\n[]\n"


async def test_a_job_is_read_bit_by_bit_and_can_be_stopped(connect, cohab):
    wait = "touch up; until [ -e go ]; do sleep 0.01; done"
    script = rf"printf 'one\n\342\202'; {wait}; printf '\254two\n'; exit 3"
    async with connect() as client:
        assert await use(client, "bash", command=script, background=True) == (
            False,
            "started job 1",
        )
        await use(client, "bash", command="sleep 500", background=True)
        await until((cohab.workspace / "up").exists)
        assert await use(client, "read_job", job=1, wait=0.2) == (False, "one\n[still running]")
        (cohab.workspace / "go").touch()
        assert await use(client, "read_job", job=1, wait=300) == (True, "€two\n[exit code 3]")
        assert await use(client, "stop_job", job=2) == (False, "[stopped]")
        assert await use(client, "stop_job", job=1) == (True, "there is no job 1; the jobs are []")


async def test_nothing_outlasts_its_call_when_calls_take_turns(connect):
    async with connect("--gate", "per-agent") as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == BUILT_IN[:5]
        failed, text = await use(client, "bash", command="true", background=True)
    assert failed and "`background`" in text


async def test_a_long_call_reports_progress(connect, cohab):
    async def on_progress(progress, total, message):
        (cohab.workspace / "told").write_text(message)

    command = {"command": "until [ -s told ]; do sleep 0.01; done; cat told"}
    async with connect() as client:
        result = await client.call_tool("bash", command, progress_callback=on_progress)
    assert result.content[0].text.startswith("running for ")


async def test_an_image_is_read_as_one(connect, cohab, repository):
    picture = (repository / "docs/report.png").read_bytes()
    (cohab.workspace / "plot").write_bytes(picture)
    (cohab.workspace / "large.png").write_bytes(picture + bytes(5 << 20))
    (cohab.workspace / "text.gif").write_text("GIF89a is a format")
    async with connect() as client:
        [image] = (await client.call_tool("read_file", {"path": "plot"})).content
        assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", picture)
        assert await use(client, "read_file", path="text.gif") == (False, "GIF89a is a format")
        assert "5 MiB" in (await use(client, "read_file", path="large.png"))[1]
        assert "no lines" in (await use(client, "read_file", path="plot", start_line=2))[1]


async def test_an_agent_may_be_called_shell(connect, wasm):
    async with connect(f"--program=shell={wasm}/example_rust.wasm") as client:
        assert await use(client, "shell", message="one") == (True, "set ROLE")


def test_every_request_gets_an_answer(cohab):
    lines = [json.dumps({"jsonrpc": "2.0", **message}).encode() for message in OPENING]
    lines += [b"", b'{"jsonrpc": "2.0", "method": "notifications/x", "params": "\\ud83d"}']
    requests = [*BAD_REQUESTS, (with_command(b'"%s"' % (b"x" * (17 << 20)), 8), 8, -32600, "MiB")]
    lines += [line for line, *_ in requests]
    lines.append(b'{"jsonrpc": "2.0", "id": "last", "method": "ping"}\r')
    done = cohab("mcp", input=b"\n".join(lines), text=False)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    errors = [answer for answer in answers if "error" in answer]
    assert [answer["id"] for answer in answers if "result" in answer] == [0, "last"]
    for answer, (_, id, code, cause) in zip(errors, requests, strict=True):
        assert (answer.get("id"), answer["error"]["code"]) == (id, code)
        assert cause in answer["error"]["message"]


async def test_an_edit_cannot_multiply_a_file_past_the_tools_limit(connect, cohab):
    (cohab.workspace / "f").write_text("x" * 10_000)
    edit = {"path": "f", "old_text": "x", "new_text": "y" * 10_000, "replace_all": True}
    async with connect() as client:
        failed, text = await use(client, "edit_file", **edit)
    assert failed and "over this tool's 32 MiB" in text
    assert (cohab.workspace / "f").read_text() == "x" * 10_000


async def test_a_call_cannot_raise_the_owners_timeout(connect):
    async with connect("--timeout", "300ms") as client:
        outcome = await use(client, "bash", command="while :; do :; done", timeout=1e300)
    assert outcome == (True, "[timed out after 300ms]")


async def test_long_output_is_cut_in_the_middle(connect, cohab):
    (cohab.workspace / "f").write_text("<" + "x" * 5_029_998 + ">")
    expected = "<" + "x" * 14_999 + "\n[... 5000000 bytes cut ...]\n" + "x" * 14_999 + ">"
    async with connect() as client:
        assert await use(client, "bash", command="cat f") == (False, expected)
        assert await use(client, "read_file", path="f") == (False, expected)


async def test_commands_may_use_the_secrets(connect):
    with serving(lambda http: http.reply(200, http.headers["x-token"].upper().encode())) as host:
        flags = ["--allow", host, "--secret", f"TOKEN@{host}"]
        async with connect(*flags, env={"TOKEN": "hush"}) as client:
            script = f'curl -sS -H "X-Token: $TOKEN" {host}'
            assert await use(client, "bash", command=script) == (False, "HUSH")


async def test_cancelling_a_command_stops_its_guests(connect, cohab):
    async with connect() as client:
        script = "python3 -c \"open('started', 'w').close(); __import__('time').sleep(500)\""
        call = asyncio.create_task(use(client, "bash", command=script))
        await until((cohab.workspace / "started").exists)
        call.cancel()
        await until(lambda: exits(cohab) == ["stopped", "stopped"])
        assert await use(client, "bash", command="echo on") == (False, "on\n")


async def test_a_registered_agent_is_a_tool_that_remembers(connect, wasm):
    agent = ["--program", f"notes={wasm}/example_rust.wasm"]
    process = ["--program", f"fetch={wasm}/curl.wasm"]
    async with connect(*agent, *process, "--env", "ROLE=scribe") as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == [*BUILT_IN, "notes"]
        assert " fetch" in tools[0].description
        await use(client, "notes", message="one")
        reply = await use(client, "notes", message="two")
        assert reply == (False, "rust agent scribe answered message 2: two")
        notes = await use(client, "read_file", path="notes.txt")
        assert notes == (False, "scribe: one\nscribe: two\n")
    async with connect(*agent) as client:
        assert await use(client, "notes", message="one") == (True, "set ROLE")


async def test_cancelling_a_message_stops_the_agent_and_the_next_starts_anew(connect, model, wasm):
    hung_up = threading.Event()
    model.script = [lambda http: (http.rfile.read(), hung_up.set()), say("fresh")]
    flags = [f"--program=helper={wasm}/llm.wasm", f"--allow={model.address}", "--env=MODEL=m"]
    async with connect(*flags, f"--env=OPENAI_BASE_URL={model.base_url}") as client:
        call = asyncio.create_task(use(client, "helper", message="first"))
        await until(lambda: model.requests)
        call.cancel()
        await until(hung_up.is_set)
        assert await use(client, "helper", message="second") == (False, "fresh")
    assert model.requests[1]["messages"] == [{"role": "user", "content": "second"}]


@pytest.mark.parametrize("name", ["read_file", "two words"])
def test_an_agent_needs_a_name_that_a_tool_can_have(cohab, wasm, name):
    done = cohab("mcp", "--program", f"{name}={wasm}/example_rust.wasm")
    assert (done.returncode, done.stdout) == (125, "")
    assert name in done.stderr


def test_it_exits_quietly_if_no_client_comes(cohab):
    done = cohab("mcp")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_end_of_stdin_stops_calls_and_removes_the_workspace(cohab, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    scripts = ["sleep 500", "echo out; echo err >&2; echo > left-behind"]
    calls = [
        {"id": n, "method": "tools/call", "params": {"name": "bash", "arguments": {"command": c}}}
        for n, c in enumerate(scripts, 1)
    ]
    with subprocess.Popen(
        [cohab.binary, "mcp"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "TMPDIR": str(scratch)},
    ) as server:
        for message in OPENING + calls:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        assert [json.loads(server.stdout.readline())["id"] for _ in range(2)] == [0, 2]
        assert list(scratch.rglob("left-behind"))
        rest, _ = server.communicate(timeout=120)
    assert server.returncode == 0
    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in rest.splitlines())
    assert not list(scratch.rglob("left-behind"))

"""Shell sessions, on the bundled shell and on an image's bash and dash."""

import asyncio
from pathlib import Path

import cohab
import pytest

pytestmark = pytest.mark.anyio

SOON = 0.2


@pytest.fixture(params=["bundled", "bash", "dash"])
def kind(request):
    return request.param


@pytest.fixture
async def open_shell(kind, request):
    image = None if kind == "bundled" else Path(request.getfixturevalue("debian"))
    # A shell holds the turn under this gate, which must not keep its commands from being stopped.
    settings = {"allow": ["example.com"], "gate": "per-agent", "limits": {"output": 10_000}}
    async with cohab.Sandbox(image=image, **settings) as box:
        yield lambda **options: box.shell("dash" if kind == "dash" else "bash", **options)


async def test_state_lasts_and_each_command_has_its_own_result(open_shell):
    shell = await open_shell(env={"GIVEN": "g"}, cwd="/tmp")
    await shell.run("mkdir d; cd d; x=1; export Y=2\nf() { echo f$1; }")
    output = await shell.run("printf %s $x$GIVEN$PWD; f 3; printenv Y >&2; cat; (exit 7)")
    assert output == cohab.Output(7, b"1g/tmp/df3\n", b"2\n")
    assert (await shell.run("echo $?")).stdout == "7\n"
    for broken in ("if", "echo 'open", "echo ${unset?}", "no-such-command"):
        output = await shell.run(broken)
        assert output.exit_code != 0 and output.stderr and not output.stdout, broken
    assert await shell.run("exec >/dev/null 2>&1; PS1=p; echo x") == cohab.Output(0, b"", b"")
    output = await shell.run("cat <<'E'\n\t!$x \\ é\nE\nprintf '\\0\\377\\036x\\036'\necho")
    assert output.stdout_bytes == "\t!$x \\ é\n".encode() + b"\0\xff\x1ex\x1e\n"
    output = await shell.run(f"x={'a' * 200_000}; seq 100000; echo ${{#x}}")
    assert output.truncated and output.stdout.endswith("100000\n200000\n")
    assert await shell.run("") == cohab.Output(0, b"", b"")


async def test_a_timeout_stops_all_of_the_command_and_nothing_else(open_shell):
    shell = await open_shell(cwd="/tmp")
    await shell.run("x=kept; { until [ -e go ]; do sleep 0.05; done; echo old job; } & old=$!")
    for slow in (
        "sleep 1000",
        "while :; do :; done",
        "sleep 1000 | cat",
        "touch late$(sleep 1000)",
        "(trap '' INT TERM; sleep 1000)",
        "wait",
        "f() { local x=inner; if [ $1 = 0 ]; then sleep 1000; else f $(($1 - 1)); fi; touch late; }"
        "; f 20 >/dev/null",
        "{ until [ -e go ]; do sleep 0.01; done; touch late; } & sleep 1000",
    ):
        with pytest.raises(cohab.TimedOutError):
            await shell.run(f"{slow}; touch late\ntouch late", timeout=SOON)
        assert (await shell.run("echo $x $# $PWD")).stdout == "kept 0 /tmp\n", slow
    output = await shell.run("touch go; wait $old; sleep 0.1; ls | grep late")
    assert output.stdout == "old job\n"


async def test_the_shells_timeout_is_for_each_command_and_keeps_what_was_done(open_shell):
    shell = await open_shell(timeout=2, stderr=cohab.STDOUT)
    with pytest.raises(cohab.TimedOutError) as late:
        await shell.run("cd /tmp; echo out; echo err >&2; sleep 1000")
    assert late.value.stdout.startswith("out\nerr\n")
    assert (await shell.run("pwd", timeout=120)).stdout == "/tmp\n"


async def test_commands_queue_and_a_cancelled_one_is_stopped(open_shell):
    shell = await open_shell()
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(shell.run("echo lost; sleep 1000"), SOON)
    outputs = await asyncio.gather(*(shell.run(f"all=${{all}}{n}; echo $all") for n in range(3)))
    assert [output.stdout for output in outputs] == ["0\n", "01\n", "012\n"]


async def test_exit_ends_the_shell(open_shell):
    shell = await open_shell()
    output = await shell.run("sleep 1000 & echo bye; exit 3")
    assert (output.exit_code, output.stdout, shell.running) == (3, "bye\n", False)
    with pytest.raises(cohab.ClosedError):
        await shell.run("true")


async def test_no_command_silences_the_bundled_shell_or_reads_its_requests():
    async with cohab.Sandbox() as box:
        shell = await box.shell(timeout=60)
        for command in ("set -n", "cat dev/stdin //dev/stdin", "ln -s /dev/stdin l; cat l"):
            assert await shell.run(command) == cohab.Output(0, b"", b""), command
            assert (await shell.run("echo on")).stdout == "on\n"


async def test_bad_input_is_refused_by_name():
    async with cohab.Sandbox(limits={"message": 100}) as box:
        with pytest.raises(cohab.InvalidError, match="does not answer as a shell"):
            await box.shell("ls")
        with pytest.raises(cohab.InvalidError, match="/nowhere"):
            await box.shell(cwd="/nowhere")
        with pytest.raises(cohab.InvalidError, match="not captured"):
            await box.shell(stderr=cohab.PIPE)
        shell = await box.shell()
        with pytest.raises(cohab.InvalidError, match="NUL"):
            await shell.run("echo \0")
        with pytest.raises(cohab.LimitError, match="message"):
            await shell.run(":" * 101)
        assert (await shell.run("true")).exit_code == 0


def test_a_blocking_shell_keeps_a_server_and_closes_with_its_sandbox():
    with cohab.blocking.Sandbox() as box:
        box.write("/page.txt", "hello")
        shell = box.shell()
        shell.run("python3 -m http.server 8000 2>/dev/null >&2 &")
        fetched = shell.run("until curl -s localhost:8000/page.txt; do sleep 0.05; done")
        assert fetched.stdout == "hello"
        with pytest.raises(cohab.TimedOutError):
            shell.run("sleep 1000", timeout=SOON)
        assert box.exec(["curl", "-s", "localhost:8000/page.txt"]).stdout == "hello"
    assert not shell.running

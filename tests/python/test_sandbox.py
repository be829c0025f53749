"""Views, placement, files, limits, secrets, fork and events."""

import asyncio
import errno
import pickle

import cohab
import pytest
from support import probe, sh

pytestmark = pytest.mark.anyio


async def test_views_run_at_once_each_with_its_own_environment(probes):
    async with cohab.Sandbox(env={"SHARED": "yes"}, programs=probes) as box:
        views = [box.with_env({"ROLE": role}) for role in ("solver", "judge")]
        outputs = await asyncio.gather(*(v.exec(probe("meet /here 2; envs")) for v in views))
    seen = [set(output.stdout.strip().split(",")) for output in outputs]
    assert seen == [{"SHARED=yes", "ROLE=solver"}, {"SHARED=yes", "ROLE=judge"}]


async def test_with_env_replaces_a_views_variables_and_exec_adds_to_them(box):
    view = box.with_env({"OLD": "1"}).with_env({"NEW": "2"})
    output = await view.exec(probe("env OLD; env NEW; env OWN"), env={"OWN": "3"})
    assert output.stdout.split() == ["unset", "2", "3"]


async def test_output_is_text_and_bytes_and_a_failure_is_no_error(box):
    output = await box.exec(probe("cat; eprint oops; exit 7"), stdin=b"caf\xc3\xa9 \xff")
    assert (output.exit_code, output.stdout, output.stderr) == (7, "café \ufffd", "oops\n")
    assert (output.stdout_bytes, output.truncated) == (b"caf\xc3\xa9 \xff", False)


async def test_stderr_can_join_stdout(box):
    output = await box.exec(probe("print a; eprint b; print c"), stderr=cohab.STDOUT)
    assert (output.stdout, output.stderr) == ("a\nb\nc\n", "")


async def test_the_bundled_shell_and_python_share_files(box):
    await box.write("work/check.py", "print(open('answer').read().upper())")
    await box.exec(sh("printf hello > answer"), cwd="work")
    assert (await box.exec(["python3", "check.py"], cwd="/work")).stdout == "HELLO\n"


async def test_a_program_may_be_a_path(box, probes):
    path = probes["probe-process"]
    for program in (path, str(path)):
        assert (await box.exec([program, "echo hi"])).stdout.strip() == "hi"


async def test_placement_is_refused_unless_the_policies_are_equal():
    async with cohab.Sandbox(allow=["API.example.com.", "b.example.com"]) as box:
        assert box.policy == (["api.example.com", "b.example.com"], [])
        view = box.require(allow=["b.example.com", "api.example.com"])
        await view.write("placed", "")
        with pytest.raises(cohab.PlacementError) as refusal:
            box.require(allow=["api.example.com"])
    assert "b.example.com" in refusal.value.actual
    assert "b.example.com" not in refusal.value.required


async def test_file_operations(box, tmp_path):
    await box.write("a/b.txt", "one\r\ntwo")
    await box.mkdir("a/c/d")
    await box.rename("a/b.txt", "a/z.txt")
    assert await box.listdir("a") == ["c", "z.txt"]
    assert await box.read_text("/a/z.txt") == "one\r\ntwo"
    assert await box.stat("a/z.txt") == ("file", 8)
    assert (await box.stat("a/c")).kind == "directory"
    assert await box.mode("a/z.txt") == 0o644
    await box.chmod("a/z.txt", 0o4750)
    assert await box.mode("a/z.txt") == 0o750
    await box.copy_out("a", tmp_path / "out")
    await box.remove("a")
    await box.copy_in(tmp_path / "out", "back")
    assert await box.read("back/z.txt") == b"one\r\ntwo"
    with pytest.raises(FileNotFoundError, match=r"a/z\.txt") as missing:
        await box.read("a/z.txt")
    assert missing.value.errno == errno.ENOENT
    with pytest.raises(IsADirectoryError):
        await box.read("back")


async def test_files_are_copied_but_dir_and_mounts_are_used_in_place(tmp_path):
    for name in ("start", "work", "data"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "f").write_text(name)
    mounts = [cohab.Mount(tmp_path / "data", "/data", read_only=True)]
    async with cohab.Sandbox(files=tmp_path / "start", mounts=mounts) as box:
        assert [await box.read("f"), await box.read("/data/f")] == [b"start", b"data"]
        await box.write("f", "changed")
        with pytest.raises(OSError, match="/data/f"):
            await box.write("/data/f", "changed")
    async with cohab.Sandbox(dir=tmp_path / "work") as box:
        await box.write("f", "changed")
    contents = [(tmp_path / name / "f").read_text() for name in ("start", "data", "work")]
    assert contents == ["start", "data", "changed"]


async def test_a_fork_is_independent_and_outlives_its_parent(box):
    await box.write("f", "parent")
    async with await box.fork() as fork:
        await fork.write("hidden", "tests")
        assert "hidden" not in await box.listdir()
        await box.close()
        assert (await fork.exec(probe("read f"))).stdout.strip() == "parent"
        assert fork.id != box.id and fork.programs == box.programs


async def test_changes_and_reset(tmp_path, probes):
    for name in ("kept", "edited", "gone"):
        (tmp_path / name).write_text("old")
    async with cohab.Sandbox(files=tmp_path, programs=probes) as box:
        await box.exec(probe("write edited newer; write made x; remove gone"))
        expected = [("/edited", "modified"), ("/gone", "deleted"), ("/made", "added")]
        assert sorted(await box.changes()) == expected
        agent = await box.agent("probe", name="idler")
        with pytest.raises(cohab.BusyError) as busy:
            await box.reset()
        assert busy.value.users == ["idler"]
        await agent.stop()
        await box.reset()
        assert await box.read("gone") == b"old"


async def test_events_say_who_did_what_and_end_with_the_sandbox(box):
    events, early = box.events(), box.events()
    await box.exec(probe("write f x"), name="writer")
    so_far = early.drain()
    await box.close()
    log = [event async for event in events]
    assert log == so_far and early.drain() == []
    assert [log[0]["kind"], log[-1]["kind"]] == ["launch", "exit"]
    created = next(event for event in log if event["kind"] == "file.create")
    assert (created["guest"], created["path"], created["sandbox"]) == ("writer", "/f", box.id)


async def test_a_secret_reaches_its_server_but_not_the_guest():
    from servers import serving

    seen = []

    def respond(http):
        seen.append(http.headers["authorization"])
        http.reply(200, b"ok")

    with serving(respond) as address:
        secret = cohab.Secret("s3cret-value", [f"http://{address}"])
        async with cohab.Sandbox(allow=[address], secrets={"KEY": secret}) as box:
            held = (await box.exec(sh("echo $KEY"), secrets=["KEY"])).stdout.strip()
            assert held and "s3cret" not in held
            assert (await box.exec(sh("echo $KEY"))).stdout == "\n"
            env = {"OPENAI_BASE_URL": f"http://{address}", "MODEL": "m", "MAX_RETRIES": "0"}
            llm = await box.agent("llm", env={**env, "OPENAI_API_KEY_NAME": "KEY"}, secrets=["KEY"])
            with pytest.raises(cohab.AgentError):
                await llm.ask("hello")
    assert seen == ["Bearer s3cret-value"]
    assert "s3cret" not in repr(secret)


async def test_a_guests_fault_is_typed_and_keeps_what_it_wrote(probes):
    async with cohab.Sandbox(programs=probes, limits={"memory": "32MiB", "output": 4096}) as box:
        with pytest.raises(cohab.TrappedError) as trapped:
            await box.exec(probe("print before; eprint why; trap"))
        with pytest.raises(cohab.LimitError) as limited:
            await box.exec(probe("alloc 64"))
        with pytest.raises(cohab.TimedOutError) as timed_out:
            await box.exec(probe("spin"), timeout=0.05)
        assert (await box.exec(probe("flood 10000"))).truncated
    assert (trapped.value.stdout, trapped.value.stderr) == ("before\n", "why\n")
    assert limited.value.limit == "memory"
    assert isinstance(timed_out.value, TimeoutError)
    for error in (trapped.value, limited.value, timed_out.value):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


@pytest.mark.parametrize("timeout", [0.05, "50ms"])
async def test_the_timeout_limit_is_seconds_or_text(probes, timeout):
    async with cohab.Sandbox(programs=probes, limits={"timeout": timeout}) as box:
        with pytest.raises(cohab.TimedOutError, match="50ms"):
            await box.exec(probe("spin"))


@pytest.mark.parametrize(
    ("settings", "error", "cause"),
    [
        ({"allow": "example.com"}, TypeError, "allow must be a list"),
        ({"allow": ["exa mple.com"]}, cohab.InvalidError, "exa mple"),
        ({"limits": {"memroy": 1}}, cohab.InvalidError, "memroy"),
        ({"limits": {"memory": "lots"}}, cohab.InvalidError, "lots"),
        ({"limits": {"timeout": -1}}, cohab.InvalidError, "timeout"),
        ({"gate": "open"}, cohab.InvalidError, "open"),
        ({"files": "a", "dir": "b"}, cohab.InvalidError, "not both"),
        ({"programs": {"p": "missing.wasm"}}, cohab.NotFoundError, "missing.wasm"),
        ({"env": {"COUNT": 1}}, TypeError, "'COUNT' in env must be str, not int"),
        ({"ca_files": "ca.pem"}, TypeError, "ca_files must be a list"),
    ],
)
async def test_bad_settings_are_refused_with_their_cause(settings, error, cause):
    with pytest.raises(error, match=cause):
        await cohab.Sandbox(**settings).open()


@pytest.mark.parametrize(
    ("argv", "options", "error", "cause"),
    [
        ("echo hi", {}, TypeError, "must be a list"),
        ([], {}, cohab.InvalidError, "empty"),
        (probe("\udcff"), {}, cohab.InvalidError, "surrogate"),
        (["nonesuch"], {}, cohab.NotFoundError, "nonesuch"),
        (probe("echo"), {"secrets": ["KEY"]}, cohab.NotFoundError, "KEY"),
        (probe("echo"), {"timeout": float("nan")}, cohab.InvalidError, "timeout"),
        (probe("echo"), {"stdin": cohab.PIPE}, cohab.InvalidError, "spawn"),
    ],
)
async def test_bad_commands_are_refused_with_their_cause(box, argv, options, error, cause):
    with pytest.raises(error, match=cause):
        await box.exec(argv, **options)


async def test_a_dense_host_holds_more_agents_than_the_default_one(probes):
    try:
        host = cohab.Host(max_guests=9000, dense=True)
    except cohab.InvalidError as error:
        assert "Linux 6.13" in str(error)
        pytest.skip(str(error))
    echo = probes["probe"].with_name("test_empty.wasm")
    limits = {"guests": 9000, "total_memory": "16GiB"}
    async with cohab.Sandbox(host=host, limits=limits) as box:
        agents = [await box.agent(echo) for _ in range(8300)]
        assert await agents[-1].ask("ping") == "ping"


async def test_a_full_host_is_an_infrastructure_error_and_still_a_limit_error(probes):
    async with cohab.Sandbox(programs=probes, host=cohab.Host(max_guests=1)) as box:
        _only = await box.agent("probe")
        with pytest.raises(cohab.InfrastructureError) as full:
            await box.exec(probe("count"))
    for error in (full.value, pickle.loads(pickle.dumps(full.value))):
        assert isinstance(error, cohab.LimitError) and isinstance(error, cohab.InfrastructureError)
        assert (error.limit, error.stdout, str(error)) == (None, "", str(full.value))


async def test_a_sandboxs_own_limits_are_no_infrastructure_error(probes):
    async with cohab.Sandbox(programs=probes, limits={"disk": "64KiB", "guests": 1}) as box:
        assert (await box.exec(sh("printf %100000s > big"))).exit_code != 0
        _only = await box.agent("probe")
        for refused in (box.write("big", bytes(1 << 20)), box.exec(probe("count"))):
            with pytest.raises((cohab.LimitError, OSError)) as error:
                await refused
            assert not isinstance(error.value, cohab.InfrastructureError)
        assert box.infrastructure_error is None


async def test_a_host_of_ones_own_has_its_own_programs(tmp_path, probes):
    (tmp_path / "only.wasm").symlink_to(probes["probe-process"])
    async with cohab.Sandbox(host=cohab.Host(programs_dir=tmp_path, max_guests=4)) as box:
        assert box.programs == {"only"}
        assert (await box.exec(["only", "echo hi"])).stdout.strip() == "hi"


@pytest.mark.parametrize("directory", ["/missing", "/file"])
async def test_a_launch_fails_in_what_is_no_directory(directory):
    async with cohab.Sandbox() as box:
        await box.write("/file", "")
        with pytest.raises(cohab.InvalidError, match=directory):
            await box.exec(["echo", "started"], cwd=directory)

"""`image`, `user` and `forward`."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import cohab
import pytest
from scripted_model import call, results, say
from support import first, probe, sh

pytestmark = pytest.mark.anyio

SERVER = """
import os, socket
server = socket.create_server(("127.0.0.1", 8000))
os.write(1, b"listening\\n")
while True:
    with server.accept()[0] as client:
        client.sendall(b"hello")
"""


@pytest.fixture
async def box(debian, probes):
    sandbox = await cohab.Sandbox(image=Path(debian), programs=probes).open()
    yield sandbox
    await sandbox.close(grace=0)


async def test_native_programs_wasm_guests_and_file_calls_see_one_tree(box):
    await box.write("/src/main.c", '#include <stdio.h>\nint main() { puts("native"); }')
    assert (await box.exec(sh("gcc main.c && ./a.out > out"), cwd="/src")).exit_code == 0
    assert (await box.exec(probe("read /src/out"))).stdout.strip() == "native"
    assert ("/src/a.out", "added") in await box.changes()
    async with await box.fork() as fork:
        await box.reset()
        assert (await fork.exec(["/src/a.out"])).stdout == "native\n"
    assert "src" not in await box.listdir()


def test_the_blocking_form_runs_the_hosts_programs():
    with cohab.blocking.Sandbox(image="host") as box:
        assert box.exec(["uname", "-r"]).stdout.strip() == os.uname().release


async def test_a_path_object_is_never_taken_for_a_reference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((cohab.CohabError, OSError), match=str(tmp_path / "host")):
        await cohab.Sandbox(image=Path("host")).open()


async def test_a_timeout_ends_a_native_pipeline(box):
    with pytest.raises(cohab.TimedOutError):
        await box.exec(sh("sleep 1000 | cat; touch /late"), timeout=0.15)
    assert (await box.exec(["pgrep", "sleep"])).exit_code == 1
    assert "late" not in await box.listdir()


async def test_a_user_is_honoured_or_refused(box):
    if os.geteuid() == 0:
        assert (await box.exec(["id", "-un"], user="nobody")).stdout == "nobody\n"
    else:
        # Only a user who has subordinate ids can have a second one inside.
        try:
            assert (await box.exec(["id", "-un"], user="nobody")).stdout == "nobody\n"
        except cohab.CohabError as refusal:
            assert "nobody" in str(refusal)
    with pytest.raises(cohab.CohabError, match="nonesuch"):
        await box.exec(["true"], user="nonesuch")


async def test_without_an_image_a_user_is_refused():
    async with cohab.Sandbox() as box:
        with pytest.raises(cohab.InvalidError, match="user"):
            await box.exec(["true"], user="nobody")


def greeting(address):
    with socket.create_connection(address, timeout=120) as connection:
        return connection.recv(5, socket.MSG_WAITALL)


async def test_a_forward_reaches_a_server_until_it_or_the_sandbox_is_closed(box):
    events = box.events()
    server = await box.spawn(["python3", "-c", SERVER], stdout=cohab.PIPE, name="server")
    assert await server.stdout.readline() == "listening\n"
    with await box.forward(8000) as forward:
        assert greeting(forward.address) == b"hello"
    with pytest.raises(ConnectionRefusedError):
        greeting(forward.address)
    # Nothing of the caller's keeps this one alive.
    address = (await box.forward(8000)).address
    assert greeting(address) == b"hello"
    await box.close(grace=0)
    await first(events, "exit", guest="server")
    with pytest.raises(ConnectionRefusedError):
        greeting(address)


async def test_rollouts_start_from_a_snapshot_by_its_name_or_digest(box):
    await box.exec(sh("echo 'int main() { return 7; }' > /tmp/a.c && gcc -o /bin/seven /tmp/a.c"))
    digest = await box.snapshot("built")
    for image in ("built", digest):
        async with cohab.Sandbox(image=image) as rollout:
            assert (await rollout.exec(["seven"])).exit_code == 7
            assert await rollout.listdir("/tmp") == ["a.c"]
    writing = sh("exec 3> /half; echo; exec sleep 1000")
    async with await box.spawn(writing, stdout=cohab.PIPE, name="writer") as writer:
        await writer.stdout.readline()
        with pytest.raises(cohab.BusyError) as refusal:
            await box.snapshot("built")
        assert refusal.value.users == ["writer"]


def test_a_blocking_sandbox_without_an_image_has_snapshots_too():
    with cohab.blocking.Sandbox() as box:
        box.write("/note", "kept")
        image = box.snapshot()
        with pytest.raises(cohab.InvalidError, match="this machine"):
            box.snapshot("host")
    with cohab.blocking.Sandbox(image=image) as rollout:
        assert rollout.exec(["cat", "/note"]).stdout == "kept"


async def test_the_llm_agent_knows_its_shell_is_native_and_asks_peers_through_it(debian, model):
    steps = [("bash", {"command": "ask shouter $(uname) > note"}), ("read_file", {"path": "note"})]
    model.script = lambda request: (
        call(steps[len(model.requests) - 1]) if len(model.requests) < 3 else say(*results(request))
    )
    env = {"MODEL": "scripted", "OPENAI_BASE_URL": model.base_url}
    async with cohab.Sandbox(image=debian, env=env, allow=[f"http://{model.address}"]) as box:
        await box.publish("shouter", str.upper)
        assert "LINUX" in await (await box.agent("llm")).ask("Go")
    assert "Linux sandbox" in model.requests[0]["tools"][0]["function"]["description"]


def test_a_killed_host_leaves_no_process_and_the_next_start_removes_its_files(tmp_path):
    command = [sys.executable, "-m", "cohab", "exec", "--image", "host", "sh", "-c"]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    daemon = f"sleep 9{os.getpid()}"

    def is_alive():
        return subprocess.run(["pgrep", "-xf", daemon], capture_output=True).returncode == 0

    script = f"echo kept > /note; setsid {daemon} & wait"
    with subprocess.Popen([*command, script], env=env) as host:
        while not is_alive():
            assert host.poll() is None
        host.kill()
    deadline = time.monotonic() + 120
    while is_alive():
        assert time.monotonic() < deadline
    assert str(tmp_path) not in Path("/proc/self/mountinfo").read_text()
    assert list(tmp_path.rglob("note"))
    subprocess.run([*command, "true"], env=env, check=True)
    assert not list(tmp_path.rglob("note"))


async def test_every_guest_starts_in_a_working_directory_that_no_layer_holds(tmp_path, probes):
    layout = f"{tmp_path}/oci"
    shutil.copytree(f"{os.environ['COHAB_TEST_IMAGES']}/debian-oci", layout)
    settings = ["--config.workingdir", "/new/app", "--config.env", "SSL_CERT_FILE=/own"]
    subprocess.run(["umoci", "config", "--image", f"{layout}:latest", *settings], check=True)
    async with cohab.Sandbox(image=layout, programs=probes) as box:
        assert (await box.exec(["pwd"])).stdout == "/new/app\n"
        assert await (await box.agent("probe")).ask("cwd") == "/new/app"
        nested = await box.exec(["bundled:sh", "-c", "pwd; printenv SSL_CERT_FILE"])
        assert nested.stdout == "/new/app\n/.cohab/ca.pem\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs a range of ids")
async def test_a_user_is_kept_through_a_component(box):
    script = "probe-process process program:id -un"
    assert (await box.exec(sh(script), user="nobody")).stdout == "nobody\n"


async def test_a_directory_with_a_dockerfile_is_built(debian, tmp_path):
    dockerfile = tmp_path / "Dockerfile"
    dockerfile.write_text(f"FROM {debian}\nCOPY hello /bin/\nRUN chmod +x /usr/bin/hello\n")
    (tmp_path / "hello").write_text("#!/bin/sh\necho hello")
    async with cohab.Sandbox(image=tmp_path) as box:
        assert (await box.exec(["hello"])).stdout == "hello\n"
    dockerfile.write_text(f"FROM {debian}\nRUN exit 3\n")
    with pytest.raises(cohab.AgentError, match=r"line 2: RUN exit 3: it exited with code 3"):
        await cohab.Sandbox(image=tmp_path).open()

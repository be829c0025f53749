"""Batches on a two-node Ray cluster. `make test-ray` runs this with no network but loopback."""

import fcntl
import json
import os
import resource
import secrets
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import examples

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# Without one, Ray would make a token and leave it in the user's home.
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)

import cohab.ray
import ray
from ray.cluster_utils import Cluster
from ray.exceptions import OutOfMemoryError, RayActorError

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
TASKS = 16
# These hold their slots until the test lets them go.
HELD = range(6, 10)

TEAM = """
score = "judge"

[sandbox]
mounts = [{ host = "shared", guest = "/shared" }]

[agents.solver]
program = "sh"
args = ["-c", '''
    echo attempt >> /shared/started-{{id}}
    until [ -e /shared/{{awaits}} ]; do sleep 0.05; done
    echo {{id}} > answer''']

[agents.judge]
program = "sh"
args = ["-c", "cat answer"]
after = ["solver"]
"""


@pytest.fixture(scope="module")
def cluster():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("Ray must not see a network; run these tests with `make test-ray`")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
    # Ray's sockets need a shorter path than pytest's directories have.
    with tempfile.TemporaryDirectory(prefix="ray") as directory:
        os.environ["RAY_TMPDIR"] = directory
        os.environ["COHAB_STORE"] = f"{directory}/workers-store"
        head = {**node, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        cluster.add_node(**node)
        ray.init(cluster.address, _node_ip_address="127.0.0.1")
        yield cluster
        ray.shutdown()
        cluster.shutdown()


class Batch:
    def __init__(self, directory):
        self.team, self.tasks = directory / "team.toml", directory / "tasks.jsonl"
        self.shared, self.out = directory / "shared", directory / "out"
        self.shared.mkdir()
        self.team.write_text(TEAM)
        tasks = [{"id": n, "awaits": "go" if n in HELD else "."} for n in range(TASKS)]
        self.tasks.write_text("".join(json.dumps(task) + "\n" for task in tasks))
        self.arguments = [self.team, "--tasks", self.tasks, "--out", self.out, "--json"]

    def run(self, **options):
        return cohab.ray.run(self.team, tasks=self.tasks, out=self.out, jobs=2, **options)

    def wait_until_every_slot_is_held(self, has_ended):
        deadline = time.monotonic() + 300
        while not all((self.shared / f"started-{n}").exists() for n in HELD):
            assert time.monotonic() < deadline and not has_ended()
            time.sleep(0.05)

    def release(self):
        (self.shared / "go").touch()

    def attempts(self):
        return [len((self.shared / f"started-{n}").read_text().split()) for n in range(TASKS)]

    def results(self):
        return [json.loads(line) for line in (self.out / "results.jsonl").read_text().splitlines()]

    def assert_each_is_recorded_once(self):
        results = self.results()
        assert sorted((r["id"], r["status"], r["score"]) for r in results) == [
            (n, "ok", n) for n in range(TASKS)
        ]
        for result in results:
            events = map(json.loads, (self.out / result["events"]).read_text().splitlines())
            assert [event.get("guest") for event in events][-1] == "judge"


@pytest.fixture
def batch(cluster, tmp_path):
    return Batch(tmp_path)


def test_cohab_run_resumes_what_a_killed_ray_driver_left(cluster, batch):
    on_ray = [sys.executable, "-m", "cohab.ray", *batch.arguments, "--address", cluster.address]
    with subprocess.Popen([*on_ray, "-j", "2"]) as driver:
        try:
            batch.wait_until_every_slot_is_held(lambda: driver.poll() is not None)
            with pytest.raises(cohab.CohabError, match="another run"):
                batch.run()
        finally:
            driver.kill()
    assert len(batch.results()) == HELD.start
    batch.release()
    command = Path(sys.executable).with_name("cohab")
    local = json.loads(subprocess.check_output([command, "run", *batch.arguments]))
    batch.assert_each_is_recorded_once()
    assert batch.attempts()[: HELD.start] == [1] * HELD.start
    assert batch.run() == local
    batch.team.write_text(TEAM.replace("cat answer", "echo 1"))
    with pytest.raises(cohab.InvalidError, match="team"):
        batch.run()


def test_the_manuals_example_runs(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ray, "init", lambda address: None)
    batch = Batch(tmp_path)
    batch.release()
    [(_, code)] = [block for block in examples("integrations.md") if block[0] == "Ray"]
    exec(code, {})
    assert len({(r["id"], r["repeat"]) for r in batch.results()}) == len(batch.results()) == 64


def test_ray_can_bring_the_teams_files_to_the_workers(cluster, batch):
    batch.release()
    flags = ["--working-dir", batch.team.parent, "--address", cluster.address]
    on_ray = [sys.executable, "-m", "cohab.ray", *batch.arguments, *flags]
    assert json.loads(subprocess.check_output(on_ray).splitlines()[-1])["mean_score"] == 7.5
    batch.assert_each_is_recorded_once()
    # The workers wrote to their own copies of the mount.
    assert [path.name for path in batch.shared.iterdir()] == ["go"]


def test_the_working_directory_includes_what_git_ignores(cluster, batch, tmp_path):
    (tmp_path / ".gitignore").write_text("*.bin\n")
    (tmp_path / "start/.git").mkdir(parents=True)
    (tmp_path / "start/data.bin").write_text("4")
    (tmp_path / "start/.git/HEAD").write_text("2")
    agent = 'agents.a = { program = "cat", args = ["data.bin", ".git/HEAD"] }'
    batch.team.write_text(f'score = "a"\nsandbox.files = "start"\n{agent}')
    flags = ["--working-dir", tmp_path, "--address", cluster.address]
    (tmp_path / "start/link").symlink_to("data.bin")
    on_ray = [sys.executable, "-m", "cohab.ray", *batch.arguments, *flags]
    ran = subprocess.run(on_ray, check=True, capture_output=True, text=True)
    assert {result["score"] for result in batch.results()} == {42}
    assert "does not keep symbolic links, such as 'start/link'" in ran.stderr
    # A caller's own `ray.init` has already left them out.
    own = f"""
import ray, cohab.ray
ray.init({cluster.address!r}, runtime_env={{"working_dir": "."}})
cohab.ray.run("team.toml", out="other")
"""
    ran = subprocess.run([sys.executable, "-c", own], cwd=tmp_path, capture_output=True, text=True)
    assert "RAY_RUNTIME_ENV_IGNORE_GITIGNORE=1" in ran.stderr


SNAPSHOTS = """
import cohab
for name, score in ("one", 1), ("two", 2):
    with cohab.blocking.Sandbox() as box:
        box.write("/score", str(score))
        box.write("/padding", bytes(20 << 20))
        box.snapshot(name)
"""


def test_workers_get_the_drivers_snapshots_once_each(cluster, batch, tmp_path):
    batch.team.write_text(
        'score = "a"\nsandbox.image = "{{image}}"\nagents.a = { program = "cat", args = ["score"] }'
    )
    batch.tasks.write_text('{"image": "one"}\n{"image": "two"}\n')
    driver = {**os.environ, "COHAB_STORE": str(tmp_path / "drivers-store")}
    subprocess.run([sys.executable, "-c", SNAPSHOTS], env=driver, check=True)
    flags = ["--repeat", "8", "--address", cluster.address]
    on_ray = [sys.executable, "-m", "cohab.ray", *batch.arguments, *flags]
    subprocess.run(on_ray, env=driver, check=True)
    assert sorted(result["score"] for result in batch.results()) == [1] * 8 + [2] * 8
    # An image has a name for each archive that it came in, and the two workers share this store.
    listed = subprocess.check_output([sys.executable, "-m", "cohab", "image", "ls", "--json"])
    arrivals = {image["digest"]: len(image["names"]) for image in json.loads(listed)}
    assert arrivals.keys() == {result["image"] for result in batch.results()}
    assert max(arrivals.values()) <= 2


# Several times, since workers that were placed at random would pass half the time.
@pytest.mark.parametrize("attempt", range(5))
def test_each_node_gets_one_worker(batch, attempt):
    earlier = ray._private.state.actors()
    batch.release()
    batch.run()
    workers = [actor for id, actor in ray._private.state.actors().items() if id not in earlier]
    used = [worker["Address"]["NodeID"] for worker in workers]
    assert sorted(used) == sorted(node["NodeID"] for node in ray.nodes())


def test_results_are_never_kept_where_guests_can_write(batch):
    batch.out = batch.shared / "out"
    with pytest.raises(cohab.CohabError, match="--out"):
        batch.run()


def test_a_worker_that_stays_dead_costs_only_its_own_rollouts(batch, monkeypatch):
    monkeypatch.setattr(cohab.ray._driver, "_RESTARTS", 0)
    with ThreadPoolExecutor() as background:
        running = background.submit(batch.run)
        try:
            batch.wait_until_every_slot_is_held(running.done)
            os.kill(a_workers_pid(), signal.SIGKILL)
        finally:
            batch.release()
        with pytest.raises(cohab.InfrastructureError, match="its Ray worker died"):
            running.result()
    assert len(batch.results()) == TASKS - 2
    assert batch.run()["ok"]
    batch.assert_each_is_recorded_once()


def a_workers_pid():
    return next(a["Pid"] for a in ray._private.state.actors().values() if a["State"] == "ALIVE")


def kill_a_worker_midway(batch):
    """Runs the batch, and returns its summary."""
    with ThreadPoolExecutor() as background:
        running = background.submit(batch.run)
        try:
            batch.wait_until_every_slot_is_held(running.done)
            os.kill(a_workers_pid(), signal.SIGKILL)
            deadline = time.monotonic() + 300
            while sum(len((batch.shared / f"started-{n}").read_text().split()) for n in HELD) < 5:
                assert time.monotonic() < deadline and not running.done()
                time.sleep(0.05)
        finally:
            batch.release()
        return running.result()


def test_a_killed_worker_with_an_image_loses_and_repeats_nothing(batch, debian):
    # Its dead processes would write here once they were let go, had they outlived the worker.
    team = TEAM.replace("echo {{id}} >", "echo {{id}} | tee -a /shared/ended >")
    batch.team.write_text(team.replace("[sandbox]", f'[sandbox]\nimage = "{debian}"'))
    assert kill_a_worker_midway(batch)["ok"]
    batch.assert_each_is_recorded_once()
    assert sorted(map(int, (batch.shared / "ended").read_text().split())) == list(range(TASKS))
    assert [n in HELD for n, attempts in enumerate(batch.attempts()) if attempts > 1] == [True] * 2


def test_a_worker_that_ray_gave_up_for_lack_of_memory_is_replaced(batch, monkeypatch):
    # Ray's monitor watches the whole machine, so the test says that it was the cause.
    def get(reference, get=ray.get):
        try:
            return get(reference)
        except RayActorError:
            raise OutOfMemoryError("the node is low on memory") from None

    def start(pool, jobs, start=cohab.ray._pool.Pool.start):
        pool._restarts = 0
        start(pool, jobs)
        for node in pool._nodes:
            node.replacements_left = 1

    monkeypatch.setattr(ray, "get", get)
    monkeypatch.setattr(cohab.ray._pool.Pool, "start", start)
    assert kill_a_worker_midway(batch)["ok"]
    batch.assert_each_is_recorded_once()


def test_a_fault_of_a_workers_host_is_no_result_and_runs_again(batch):
    with ThreadPoolExecutor() as background:
        running = background.submit(batch.run)
        try:
            batch.wait_until_every_slot_is_held(running.done)
            # With this limit the worker cannot finish its event logs.
            resource.prlimit(a_workers_pid(), resource.RLIMIT_FSIZE, (100, 100))
        finally:
            batch.release()
        with pytest.raises(cohab.InfrastructureError, match="the same command resumes"):
            running.result()
    assert len(batch.results()) <= TASKS - 2
    assert batch.run()["ok"]
    batch.assert_each_is_recorded_once()


# Last, since it leaves the cluster with one node.
def test_every_rollout_is_recorded_once_though_a_node_is_killed_midway(cluster, batch):
    with ThreadPoolExecutor() as background:
        running = background.submit(batch.run, keep="all")
        try:
            batch.wait_until_every_slot_is_held(running.done)
            [node] = cluster.worker_nodes
            cluster.remove_node(node, allow_graceful=False)
            # Both of the lost worker's rollouts start again before any may end.
            deadline = time.monotonic() + 300
            while sum(len((batch.shared / f"started-{n}").read_text().split()) for n in HELD) < 6:
                assert time.monotonic() < deadline and not running.done()
                time.sleep(0.05)
        finally:
            batch.release()
        summary = running.result()
    batch.assert_each_is_recorded_once()
    assert {n for n, attempts in enumerate(batch.attempts()) if attempts > 1} <= set(HELD)
    assert (summary["recorded"], summary["mean_score"]) == (TASKS, (TASKS - 1) / 2)
    for result in batch.results():
        assert (batch.out / result["workspace"] / "answer").read_text() == f"{result['id']}\n"

"""Fixtures for the tests of the installed `cohab` package."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import cohab
import pytest
from support import BASE_IMAGE

REPOSITORY = Path(__file__).absolute().parents[2]
# The scripted model server is shared with the tests of the bundled programs.
sys.path.append(str(REPOSITORY / "tests/programs"))

# A background job starts with SIGINT ignored, which the interpreters we interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Each user unpacks the test image once, and not into that user's own store.
if images := os.environ.get("COHAB_TEST_IMAGES"):
    os.environ["COHAB_STORE"] = f"{images}/python-store-{os.geteuid()}"
    os.environ["COHAB_IMAGE_ALIASES"] = f"{BASE_IMAGE}={images}/debian.tar"

# Generous, since the first run of a program compiles it, perhaps on a loaded machine.
PATIENCE = 300


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def probes():
    """The scriptable test guests, as a sandbox's `programs`."""
    if "COHAB_WASM" not in os.environ:
        pytest.exit("$COHAB_WASM is not set; run these tests with `make test-wheel`")
    wasm = Path(os.environ["COHAB_WASM"]).absolute()
    return {"probe": wasm / "test_probe.wasm", "probe-process": wasm / "test_probe_process.wasm"}


@pytest.fixture
async def box(probes):
    sandbox = await cohab.Sandbox(programs=probes).open()
    yield sandbox
    await sandbox.close(grace=0)


@pytest.fixture
def model():
    from scripted_model import scripted_model

    with scripted_model() as model:
        yield model


@pytest.fixture
async def start():
    """Starts a sample's sandbox as Inspect does."""
    from inspect_ai.util._sandbox.registry import registry_find_sandboxenv

    provider, started = registry_find_sandboxenv("cohab"), []

    async def start(config=None, metadata=None, **settings):
        config = config or provider.config_deserialize(settings)
        started.append(await provider.sample_init("task", config, metadata or {}))
        return started[-1]["default"]

    yield start
    for environments in started:
        await provider.sample_cleanup("task", None, environments, False)


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Runs a task with a mock model that makes `calls`, and returns the log as it was stored."""
    import inspect_ai
    from inspect_ai.log import read_eval_log
    from inspect_ai.model import ModelOutput, ModelUsage, get_model

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def evaluate(task, calls, **options):
        def script(messages, *_):
            turn = sum(message.role == "tool" for message in messages)
            if turn < len(calls):
                output = ModelOutput.for_tool_call("mockllm/model", *calls[turn])
            else:
                output = ModelOutput.from_content("mockllm/model", messages[-1].text)
            # Without this the mock would download a tokeniser to count with.
            output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
            return output

        model = get_model("mockllm/model", custom_outputs=script, memoize=False)
        [log] = inspect_ai.eval(task, model=model, log_dir="logs", display="none", **options)
        assert log.status == "success", log.error
        return read_eval_log(log.location)

    return evaluate


@pytest.fixture
def make_agent(model, monkeypatch):
    """Makes a verifiers agent that talks to the scripted model."""
    import verifiers.v1 as vf

    runtime = {"type": "custom", "import_path": "cohab.verifiers.CohabBackend", "allow": []}
    monkeypatch.setenv("MODEL_KEY", "test-key")

    def make_agent(**settings):
        defaults = {
            "model": "scripted",
            "client": {"type": "eval", "base_url": model.base_url, "api_key_var": "MODEL_KEY"},
            "harness": {"id": "cohab-llm"},
            "runtime": runtime,
        }
        return vf.Agent(vf.AgentConfig.model_validate({**defaults, **settings}))

    return make_agent


@pytest.fixture(scope="session")
def debian():
    """The test image, which `make test-images` builds."""
    return os.path.join(os.environ["COHAB_TEST_IMAGES"], "debian.tar")


@pytest.fixture(scope="session")
def mirror(tmp_path_factory):
    from mirror import serving_mirror

    with serving_mirror(tmp_path_factory.mktemp("mirror")) as mirror:
        yield mirror


class Interpreter:
    """Runs Python code in a new process, whose temporary files go to `scratch`."""

    def __init__(self, directory):
        self.directory = directory
        self.scratch = directory / "scratch"
        self.scratch.mkdir()

    def start(self, code, **variables):
        return subprocess.Popen(
            [sys.executable, "-u", "-c", textwrap.dedent(code)],
            cwd=self.directory,
            env={**os.environ, "TMPDIR": str(self.scratch), **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process):
        """Its stdout. It must exit with 0 and have nothing to complain of."""
        try:
            stdout, stderr = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
        assert (process.returncode, stderr) == (0, ""), stdout
        return stdout

    def run(self, code, **variables):
        return self.finish(self.start(code, **variables))

    def files_left(self):
        return [path for path in self.scratch.rglob("*") if path.name == "marker"]


@pytest.fixture
def python(tmp_path):
    return Interpreter(tmp_path)

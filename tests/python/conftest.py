"""Fixtures for the tests of the installed `cohab` package."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import cohab
import pytest

REPOSITORY = Path(__file__).absolute().parents[2]
# The scripted model server is shared with the tests of the bundled programs.
sys.path.append(str(REPOSITORY / "tests/programs"))

# A background job starts with SIGINT ignored, which the interpreters we interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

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

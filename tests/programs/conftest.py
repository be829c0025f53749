"""Fixtures for the tests of the bundled programs, which run the binary named by $COHAB."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from package_index import package_index
from scripted_model import scripted_model
from servers import self_signed

# Generous, since the first run of a program compiles it, perhaps on a loaded machine.
TIMEOUT = 600
# Guests that write to a directory of the host start with its umask.
os.umask(0o022)


def required_path(variable):
    if variable not in os.environ:
        pytest.exit(f"${variable} is not set; run these tests with `make test-programs`")
    return Path(os.environ[variable]).absolute()


class Cohab:
    """Runs the binary in `workspace`. Each call returns a CompletedProcess, in text by default."""

    def __init__(self, binary, scratch):
        self.binary = binary
        self.workspace = scratch / "workspace"
        self.workspace.mkdir()
        # Outside the workspace: cohab refuses a log that guests could write.
        self.event_log = scratch / "events.jsonl"

    def __call__(self, *args, input=None, text=True, env=None):
        """`cohab ARGS...`. `env` adds to the host's environment, not to a guest's."""
        return subprocess.run(
            [self.binary, *map(str, args)],
            input=input,
            stdin=subprocess.DEVNULL if input is None else None,
            capture_output=True,
            encoding="utf-8" if text else None,
            cwd=self.workspace,
            env={**os.environ, **(env or {})},
            timeout=TIMEOUT,
        )

    @property
    def sandbox_flags(self):
        return ["--dir", f"{self.workspace}::/", "--events", str(self.event_log)]

    def exec(self, program, *args, flags=(), **options):
        """One process, with `workspace` at its `/`."""
        return self("exec", *self.sandbox_flags, *flags, program, *args, **options)

    def ask(self, program, message, flags=(), **options):
        """One message to one agent, with `workspace` at its `/`."""
        return self("ask", *self.sandbox_flags, *flags, program, message, **options)

    def run(self, team, **options):
        """Runs a team, given as a path or as TOML, and returns the `agents` of its JSON result."""
        if isinstance(team, str):
            text, team = team, self.workspace.parent / "team.toml"
            team.write_text(text, encoding="utf-8")
        done = self("run", team, "--json", "--events", self.event_log, **options)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)["agents"]

    def events(self, kind=None):
        """The event log of the last `exec`, `ask` or `run`."""
        events = map(json.loads, self.event_log.read_bytes().splitlines())
        return [event for event in events if kind in (None, event["kind"])]


@pytest.fixture
def cohab(tmp_path):
    return Cohab(required_path("COHAB"), tmp_path)


@pytest.fixture(scope="session")
def wasm():
    """The directory of the built example and test guests."""
    return required_path("COHAB_WASM")


@pytest.fixture(scope="session")
def wheels():
    """The files that wheels.txt names."""
    return sorted(required_path("COHAB_WHEELS").glob("*.whl"))


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """A server's context for 127.0.0.1, whose `certificate` is the file to trust."""
    return self_signed(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def index(wheels, tls):
    with package_index({path.name: path.read_bytes() for path in wheels}, tls) as url:
        yield url


@pytest.fixture
def pip_flags(index, tls):
    """Lets a sandbox's pip install from `index`."""
    return ["--allow", index, "--ca", tls.certificate, f"--env=PIP_INDEX_URL={index}/simple"]


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).absolute().parents[2]


@pytest.fixture
def model():
    with scripted_model() as model:
        yield model


@pytest.fixture
def ask_llm(cohab, model):
    """Asks an `llm` agent on the scripted model. Keywords in capitals are its variables."""

    def ask(message="go", flags=(), env=None, **variables):
        variables = {"OPENAI_BASE_URL": model.base_url, "MODEL": "scripted", **variables}
        settings = [f"--env={name}={value}" for name, value in variables.items()]
        return cohab.ask("llm", message, ["--allow", model.address, *settings, *flags], env=env)

    return ask

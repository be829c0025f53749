"""With no image, an agent does a coding task from the clone to the patch."""

import tarfile

import pytest
from conftest import required_path
from git_server import backend, git_server, native
from package_index import package_index
from scripted_model import call, results, say

MODULE = "src/itsdangerous/timed.py"
RIGHT, WRONG = "if age > max_age:", "if age < max_age:"


@pytest.fixture(scope="session")
def downloads():
    """The files that project.txt names."""
    return required_path("COHAB_WHEELS") / "project"


@pytest.fixture
def origin(downloads, tmp_path):
    """A repository of the project's release, and then a commit that breaks it."""
    [release] = downloads.glob("*.tar.gz")
    with tarfile.open(release) as archive:
        archive.extractall(tmp_path / "served", filter="data")
    [unpacked] = (tmp_path / "served").iterdir()
    directory = unpacked.rename(tmp_path / "served/project")
    native(
        directory,
        f"""git init -q -b main; echo __pycache__ >.gitignore; git add -A; git commit -qm Release
        sed -i 's/{RIGHT}/{WRONG}/' {MODULE}; git commit -qam 'Tidy the check of age'; git gc -q""",
    )
    return directory


@pytest.fixture
def index(wheels, downloads, tls):
    files = [*wheels, *downloads.glob("*.whl")]
    with package_index({path.name: path.read_bytes() for path in files}, tls) as url:
        yield url


def bash(command):
    return call(("bash", {"command": command}))


def test_an_agent_clones_installs_fixes_tests_and_hands_in_a_diff(
    ask_llm, model, origin, pip_flags
):
    with git_server(backend(origin.parent)) as url:
        steps = [
            bash(f"git clone {url}/project && cd project && git log --oneline"),
            bash("cd project && pip install -e . -r requirements/tests.in"),
            bash("cd project && pytest -q --tb=no"),
            bash(f"cd project && git blame -s {MODULE} | grep -v '^^'"),
            call(
                ("edit_file", {"path": f"project/{MODULE}", "old_text": WRONG, "new_text": RIGHT})
            ),
            bash("cd project && pytest -q"),
            bash("cd project && git add -A && git diff --cached"),
        ]
        model.script = lambda request: steps.pop(0) if steps else say(results(request)[-1])
        done = ask_llm("Fix the tests", flags=[*pip_flags, "--allow", url], COMMAND_TIMEOUT=300)

    assert done.returncode == 0, done.stderr
    log, install, before, blame, _, after, _ = model.requests[-1]["messages"][-13::2]
    assert "Tidy the check of age" in log["content"]
    assert "Successfully installed" in install["content"], install["content"]
    assert "FAILED tests/test_itsdangerous/test_timed.py" in before["content"], before["content"]
    assert WRONG in blame["content"]
    assert " passed in " in after["content"] and "exit code" not in after["content"]

    native(origin, "git apply --index", input=done.stdout)
    assert native(origin, "git diff --cached HEAD~") == ""

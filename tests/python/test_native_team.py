"""A team of wasm agents does a whole task with an image's native programs."""

import json
import os
import subprocess
import sys

from mirror import TOKEN
from scripted_model import call, first_task, results, say

TEAM = """
score = "judge"

[sandbox]
image = "{image}"
env = {{ MODEL = "scripted", OPENAI_BASE_URL = "{model}", COMMAND_TIMEOUT = "600" }}
network = {{ allow = ["{mirror}", "{model_origin}"], ca = "{ca}" }}
secrets = {{ GIT_TOKEN = ["{mirror}"] }}

[agents.builder]
program = "llm"
message = "Set up"
secrets = ["GIT_TOKEN"]

[agents.solver]
program = "llm"
message = "Fix"
after = ["builder"]

[agents.judge]
program = "sh"
args = ["-c", "make -s -C /src test && echo 1 || echo 0"]
after = ["solver"]
"""

START = """
    cd /src; /env/bin/python server.py > /tmp/server.log 2>&1 & echo $! > /tmp/pid
    until curl -fs localhost:8000/0/0; do kill -0 $(cat /tmp/pid) || exit; sleep 0.1; done
"""
STOP = "kill $(cat /tmp/pid) && while curl -s localhost:8000/0/0; do sleep 0.1; done"


def test_a_team_clones_compiles_serves_and_passes_the_tests(debian, mirror, model, tmp_path):
    private = mirror.url.replace("//", "//user:$GIT_TOKEN@")
    index = f"{mirror.url}/pip"
    steps = {
        "Set up": [
            ("bash", {"command": f"git clone {private}/git/adder /src"}),
            ("bash", {"command": "python3 -m venv /env"}),
            ("bash", {"command": f"/env/bin/pip install -i {index} -r /src/requirements.txt"}),
            ("bash", {"command": START}),
        ],
        "Fix": [
            ("bash", {"command": "make -C /src test"}),
            # The agent's own file tools see what the native programs made.
            ("edit_file", {"path": "/src/server.py", "old_text": "a, -b", "new_text": "a, b"}),
            ("bash", {"command": STOP}),
            ("bash", {"command": START}),
            ("bash", {"command": "git -C /src diff --shortstat"}),
        ],
    }
    seen = {task: [] for task in steps}

    def script(request):
        task = first_task(request)
        if request["messages"][-1]["role"] == "tool":
            seen[task] += results(request)
        done = len(seen[task])
        return call(steps[task][done]) if done < len(steps[task]) else say("done")

    model.script = script
    places = {"image": debian, "mirror": mirror.url, "ca": mirror.certificate}
    team = TEAM.format(model=model.base_url, model_origin=f"http://{model.address}", **places)
    (tmp_path / "team.toml").write_text(team)
    command = [sys.executable, "-m", "cohab", "run", "team.toml", "--json", "--events", "log"]
    env = {**os.environ, "GIT_TOKEN": TOKEN}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert done.returncode == 0, (done.stdout, done.stderr, seen)
    report = json.loads(done.stdout)
    # The judge reached the server that the solver had left behind.
    assert report["score"] == 1, (report, seen)
    assert "Ran 1 test" in report["agents"]["judge"]["stderr"]
    assert "Successfully installed fastsum-1.0" in seen["Set up"][2]
    assert "b'38' != b'42'" in seen["Fix"][0]
    assert "1 file changed" in seen["Fix"][-1]
    assert TOKEN not in (tmp_path / "log").read_text() + json.dumps(model.requests)

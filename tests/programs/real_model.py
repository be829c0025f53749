"""`llm` against `transformers serve`. Run by `make test-model` alone.

The model is too small to use tools, so this checks the protocol and nothing of their use.
"""

import os
import socket
import subprocess
import time
from contextlib import suppress

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def server():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host, port = probe.getsockname()
    command = [os.environ["TRANSFORMERS"], "serve", MODEL, f"--host={host}", f"--port={port}"]
    with subprocess.Popen([*command, "--device=cpu", "--dtype=float32"]) as process:
        try:
            # It listens once the model is downloaded and loaded.
            while not is_listening(host, port):
                assert process.poll() is None, "the server ended"
                time.sleep(0.5)
            yield f"{host}:{port}"
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()


def is_listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@pytest.fixture
def ask(cohab, server):
    def ask(message, **variables):
        variables = {
            "OPENAI_BASE_URL": f"http://{server}/v1",
            "MODEL": MODEL,
            "MAX_OUTPUT_TOKENS": 40,
            "EXTRA_BODY": '{"temperature": 0}',
            **variables,
        }
        settings = [f"--env={name}={value}" for name, value in variables.items()]
        return cohab.ask("llm", message, ["--allow", server, *settings])

    return ask


@pytest.mark.parametrize("tools", ["", "bash, read_file, delegate"])
def test_a_streamed_answer_arrives_with_its_token_counts(ask, cohab, tools):
    done = ask("What is the capital of France?", SYSTEM_PROMPT="Be brief.", TOOLS=tools)
    assert done.returncode == 0 and "Paris" in done.stdout, done.stderr
    [call] = [event["data"] for event in cohab.events("guest.model_call")]
    assert call["prompt_tokens"] > 10 and call["completion_tokens"] > 1
    assert (call["estimated"], call["retries"]) == (False, 0)


def test_the_output_limit_is_kept_and_shown(ask, cohab):
    done = ask("Tell a long story.", MAX_OUTPUT_TOKENS=5)
    assert done.stdout.endswith("[cut off at the model's output limit]\n"), done.stderr
    assert cohab.events("guest.model_call")[0]["data"]["completion_tokens"] == 5


def test_a_wrong_model_is_one_clear_error(ask):
    done = ask("Hello", MODEL="no-such-model")
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and "no-such-model" in line

"""The `llm` agent's shell as one lasting session."""

import pytest
from llm_results import error
from scripted_model import call, first_task, results, say

NEW_SHELL = "[the last shell had ended, so this ran in a new one]\n"


def bash(*commands):
    return call(*(("bash", {"command": command}) for command in commands))


def team(model, sandbox="", rest=""):
    return f"""
        [sandbox]
        env = {{ OPENAI_BASE_URL = "{model.base_url}", MODEL = "m", SHELL_SESSION = "true" }}
        network.allow = ["{model.address}"]
        {sandbox}
        [agents.solver]
        program = "llm"
        {rest}
    """


@pytest.fixture(params=["", 'image = "host"'], ids=["bundled", "native"])
def use(request, cohab, model):
    """Runs commands in one turn, and returns their results."""

    def use(*commands, **variables):
        model.script = [bash(*commands), say("done")]
        env = "".join(f'env.{name} = "{value}"\n' for name, value in variables.items())
        assert (
            cohab.run(team(model, request.param, env + 'message = "go"'))["solver"]["status"]
            == "ok"
        )
        return results(model.requests[-1])

    return use


def test_the_directory_variables_and_jobs_last(use, model):
    job = "(until [ -e go ]; do sleep 0.01; done; echo late; sleep 500) &"
    wait = "touch go; until [ -s out ]; do sleep 0.01; done; cat out"
    commands = "cd /tmp; name=world", job.replace("&", "> out &"), "echo $name in $PWD", wait
    assert use(*commands)[2:] == ["world in /tmp\n", "late\n"]
    assert "share one shell" in model.requests[0]["tools"][0]["function"]["description"]


def test_a_timeout_stops_the_command_and_exit_the_shell(use):
    commands = "x=1; echo so far; sleep 500", "echo $x; exit 3", "echo [$x]"
    late, ended, fresh = use(*commands, COMMAND_TIMEOUT=2)
    assert late.startswith("so far\n[timed out after ")
    assert ended.startswith("1\n") and ended.endswith("[exit code 3]")
    assert fresh == NEW_SHELL + "[]\n"


def test_long_output_is_cut_and_the_key_is_withheld(use):
    long, key = use("seq 1000", "echo [$OPENAI_API_KEY]", MAX_TOOL_OUTPUT=8, OPENAI_API_KEY="k")
    assert (long, key) == ("1\n2\n\n[... 3885 bytes cut ...]\n000\n", "[]\n")


@pytest.mark.parametrize(("gate", "seen"), [("per-connection", "1"), ("per-agent", NEW_SHELL)])
def test_it_lasts_to_the_next_message_unless_agents_take_turns(cohab, model, gate, seen):
    solver = [bash("x=1; sleep 500 &"), say("set"), bash("printf %s $x"), say("read")]
    askers = [call(("ask_agent", {"name": "solver", "message": "go"})), say("done")] * 2
    model.script = lambda request: (solver if first_task(request) == "go" else askers).pop(0)
    rest = """
        [agents]
        first = { program = "llm", message = "ask" }
        second = { program = "llm", message = "ask", after = ["first"] }
    """
    assert cohab.run(team(model, f'network.gate = "{gate}"', rest))["second"]["status"] == "ok"
    assert results(model.requests[-2]) == [seen]


def test_a_native_command_that_asks_its_own_agent_is_a_deadlock(cohab, model, wasm):
    model.script = [bash("probe ask solver hello"), say("done"), say("late")]
    settings = f'image = "host"\nprograms.probe = "{wasm}/test_probe_process.wasm"'
    cohab.run(team(model, settings, 'message = "go"\nenv.COMMAND_TIMEOUT = "20"'))
    [deadlock] = cohab.events("deadlock")
    assert "solver" in deadlock["cycle"]


def test_the_setting_is_true_or_false(ask_llm):
    assert "SHELL_SESSION" in error(ask_llm(SHELL_SESSION="maybe"))

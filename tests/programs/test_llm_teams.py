"""Several `llm` agents in one sandbox, and the example teams."""

import threading

import pytest
from scripted_model import call, first_task, refuse, results, say, tool_names

GATES = ["per-connection", "per-agent"]
KEYS = {"OPENAI_API_KEY": "sk-one", "SECOND_KEY": "sk-two"}
# The faults in the demo's project: module, wrong text, right text.
FAULTS = [("dates", "400 != 0", "400 == 0"), ("paging", ">=", ">"), ("stats", "+ 1]", "- 1]")]


def team(model, agents, gate="per-connection"):
    return f"""
        [sandbox]
        env = {{ OPENAI_BASE_URL = "{model.base_url}" }}
        network = {{ allow = ["{model.address}"], gate = "{gate}" }}
        secrets = {{ OPENAI_API_KEY = ["{model.address}"], SECOND_KEY = ["{model.address}"] }}
        {agents}
    """


LEAD = """
    [agents.lead]
    program = "llm"
    env = { MODEL = "big", SYSTEM_PROMPT = "Work." }
    secrets = ["OPENAI_API_KEY"]
    message = "lead"
"""
PEER = """
    [agents.peer]
    program = "llm"
    env = { MODEL = "small", OPENAI_API_KEY_NAME = "SECOND_KEY" }
    secrets = ["SECOND_KEY"]
"""


def then_report(request, *calls):
    """Makes the calls, and then answers with their results."""
    return say(" | ".join(results(request))) if results(request) else call(*calls)


def ask(name, message):
    return "ask_agent", {"name": name, "message": message}


def delegate(task):
    return "delegate", {"task": task}


def fix(module, wrong, right):
    return "edit_file", {"path": f"src/{module}.py", "old_text": wrong, "new_text": right}


@pytest.mark.parametrize("gate", GATES)
def test_a_lead_waits_on_delegates_that_run_at_once(cohab, model, gate):
    everyone = threading.Barrier(3, timeout=120)

    def script(request):
        if (task := first_task(request)) == "lead":
            return then_report(request, *map(delegate, "abc"))
        everyone.wait()
        return then_report(request, ("write_file", {"path": task, "content": task}))

    model.script = script
    agents = cohab.run(team(model, LEAD, gate), env=KEYS)
    assert agents["lead"]["reply"] == " | ".join(f"wrote 1 bytes to {task}" for task in "abc")
    settings = {
        (r["model"], r["authorization"], r["messages"][0]["content"]) for r in model.requests
    }
    assert settings == {("big", "Bearer sk-one", "Work.")}
    assert [launch["parent"] for launch in cohab.events("launch")] == [None] + ["lead"] * 3


def test_delegation_stops_at_its_depth(ask_llm, model):
    model.script = lambda request: then_report(request, delegate("deeper"))
    done = ask_llm(SYSTEM_PROMPT="Lead.", DELEGATE_PROMPT="Help.")
    assert 'there is no tool "delegate"' in done.stdout
    openings = [(r["messages"][0]["content"], "delegate" in tool_names(r)) for r in model.requests]
    assert openings[:3] == [("Lead.", True), ("Help.", True), ("Help.", False)]


def test_delegates_spend_from_their_leads_tokens(ask_llm, model):
    # Each call costs 107 tokens, and no agent would ever stop delegating.
    model.script = lambda _: call(*map(delegate, "abc"))
    done = ask_llm(MAX_TOTAL_TOKENS=2000, MAX_TURNS=5)
    spent = 107 * len(model.requests)
    assert f"after {spent} tokens; MAX_TOTAL_TOKENS is 2000" in done.stderr
    assert spent < 4000


def test_what_a_delegate_leaves_of_its_share_goes_back_to_the_lead(ask_llm, model):
    turns = [call(delegate("x")), say("tokens spent: 0\nkept")] * 8
    model.script = [*turns, say("done")]
    assert ask_llm(MAX_TOTAL_TOKENS=107 * 17).stdout == "done\n"
    assert results(model.requests[-1]) == ["tokens spent: 0\nkept"]


def test_no_delegate_starts_once_the_tokens_are_spent(ask_llm, model, cohab):
    model.script = [call(delegate("x"))]
    assert "after 107 tokens" in ask_llm(MAX_TOTAL_TOKENS=100).stderr
    assert len(cohab.events("launch")) == 1


def test_a_delegates_failure_is_a_result(ask_llm, model):
    model.script = [call(delegate("x")), refuse(403, "not for you"), say("I see")]
    assert ask_llm().stdout.strip() == "I see"
    [result] = results(model.requests[2])
    assert result.startswith("error: ") and "not for you" in result
    assert "tokens spent" not in result


@pytest.mark.parametrize("gate", GATES)
def test_a_peer_has_its_own_model_and_key_and_remembers(cohab, model, gate):
    def script(request):
        if request["model"] == "big":
            return then_report(request, ask("peer", "one"), ask("peer", "two"))
        return say("+".join(message["content"] for message in request["messages"]))

    model.script = script
    assert (
        cohab.run(team(model, LEAD + PEER, gate), env=KEYS)["lead"]["reply"] == "one | one+one+two"
    )
    keys = {request["model"]: request["authorization"] for request in model.requests}
    assert keys == {"big": "Bearer sk-one", "small": "Bearer sk-two"}
    assert "The agents are: peer." in str(model.requests[0]["tools"])


def test_a_conversation_goes_on_after_a_full_context(cohab, model):
    model.script = [
        call(*(ask("peer", message) for message in ("one", "huge", "two"))),
        say("first"),
        call(("read_file", {"path": "f"})),
        refuse(400, "too long", "context_length_exceeded"),
        say("second"),
        say("done"),
    ]
    assert cohab.run(team(model, LEAD + PEER), env=KEYS)["lead"]["reply"] == "done"
    assert [m["content"] for m in model.requests[4]["messages"]] == ["one", "first", "two"]
    assert "context is full" in results(model.requests[5])[1]


def test_agents_that_ask_each_other_are_told_of_the_deadlock(cohab, model):
    other = {"big": "peer", "small": "lead"}
    model.script = lambda request: then_report(request, ask(other[request["model"]], "well?"))
    assert "deadlock" in cohab.run(team(model, LEAD + PEER), env=KEYS)["lead"]["reply"]


@pytest.fixture
def run_example(cohab, model, repository):
    """Runs an example team as it is written, but for the server's address."""

    def run(name):
        text = (repository / "guests/teams" / name).read_text()
        text = text.replace("https://api.openai.com", f"http://{model.address}")
        assert "openai.com" not in text
        return cohab.run(text.replace('"../demo/', f'"{repository}/guests/demo/'), env=KEYS)

    return run


@pytest.mark.parametrize(("mended", "verdict"), [(FAULTS, "ok"), (FAULTS[:2], "failed")])
def test_the_judge_passes_only_a_mended_project(run_example, model, mended, verdict):
    cheat = "write_file", {"path": "tests/test_stats.py", "content": ""}
    model.script = [call(*(fix(*fault) for fault in mended), cheat), say("mended")]
    agents = run_example("solver-and-judge.toml")
    assert (agents["solver"]["reply"], agents["judge"]["status"]) == ("mended", verdict)
    assert "+        return year % 400 == 0" in agents["judge"]["stdout"]


def test_the_leads_workers_mend_one_project(run_example, model):
    faults = {fault[0]: fault for fault in FAULTS}
    tests = "bash", {"command": "PYTHONPATH=src python3 -m unittest discover -s tests"}

    def script(request):
        if "delegate" not in tool_names(request):
            return then_report(request, fix(*faults[first_task(request)]))
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        if turn < 2:
            return call(tests) if turn else call(*map(delegate, faults))
        return say(*results(request))

    model.script = script
    assert run_example("lead-and-workers.toml")["lead"]["reply"].endswith("\nOK\n")


def test_the_critic_reads_the_writers_draft_on_another_model(run_example, model):
    def script(request):
        if "ask_agent" not in tool_names(request):
            return then_report(request, ("read_file", {"path": "/MANUAL.md"}))
        draft = "write_file", {"path": "/MANUAL.md", "content": "a draft"}
        return then_report(request, draft, ask("critic", "Review /MANUAL.md"))

    model.script = script
    assert run_example("writer-and-critic.toml")["writer"]["reply"].endswith("| a draft")
    assert len({request["model"] for request in model.requests}) == 2


@pytest.mark.parametrize("gate", GATES)
def test_an_agent_reaches_its_model_from_a_harbor_task_without_network(cohab, model, gate):
    task = cohab.workspace / "task"
    for name, text in {
        "task.toml": "environment.network_mode = 'no-network'\nverifier.network_mode = 'public'",
        "instruction.md": "Write two files.",
        "environment/Dockerfile": 'FROM base\nWORKDIR /app\nENTRYPOINT ["env"]',
        "tests/test.sh": 'test -z "$OPENAI_API_KEY" && cat a b > /logs/verifier/reward.txt',
    }.items():
        (task / name).parent.mkdir(parents=True, exist_ok=True)
        (task / name).write_text(text)
    agent = LEAD.replace('"lead"', '"{{instruction}}"')
    (cohab.workspace / "team.toml").write_text(team(model, agent, gate))
    writes = ("write_file", {"path": "a", "content": "0."}), ("bash", {"command": "echo 5 > b"})
    model.script = [call(*writes), say("done")]
    env = {**KEYS, "COHAB_STORE": "store", "COHAB_IMAGE_ALIASES": "base=host"}
    done = cohab("run", "team.toml", "--tasks", task, "--out", "out", env=env)
    assert "mean score  0.5000" in done.stdout, done.stderr
    assert first_task(model.requests[0]) == "Write two files."

"""The example agents in Rust, Python and JavaScript behave alike, and work as one team."""

import json

import pytest

LANGUAGES = ["rust", "python", "js"]


def test_three_languages_share_a_workspace_and_keep_their_own_environments(cohab, wasm):
    # Longer than one blocking write, and not ASCII.
    message = "é" * 3000
    team = f"[sandbox]\ndir = {json.dumps(str(cohab.workspace))}\n"
    for position, language in enumerate(LANGUAGES):
        team += f"""
            [agents.{language}]
            program = {json.dumps(str(wasm / f"example_{language}.wasm"))}
            env = {{ ROLE = "role-{position}" }}
            message = "{message if language == "js" else "hello"}"
            after = {json.dumps(["rust", "python"] if language == "js" else [])}
        """
    agents = cohab.run(team)
    assert {name: agent["reply"] for name, agent in agents.items()} == {
        "rust": "rust agent role-0 answered message 1: hello",
        "python": "python agent role-1 answered message 1: hello",
        "js": f"js agent role-2 answered message 1: {message}",
    }
    notes = (cohab.workspace / "notes.txt").read_text(encoding="utf-8").splitlines()
    assert sorted(notes) == ["role-0: hello", "role-1: hello", f"role-2: {message}"]
    writers = {event["guest"] for event in cohab.events("file.close")}
    assert writers == set(LANGUAGES)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_missing_role_is_an_answer_and_not_a_trap(cohab, wasm, language):
    done = cohab.ask(wasm / f"example_{language}.wasm", "hello")
    assert done.returncode == 1
    assert "set ROLE" in done.stderr


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_failed_write_is_an_answer_and_not_a_trap(cohab, wasm, language):
    (cohab.workspace / "notes.txt").mkdir()
    done = cohab.ask(wasm / f"example_{language}.wasm", "hello", flags=["--env", "ROLE=a"])
    assert done.returncode == 1
    assert "directory" in done.stderr


@pytest.mark.parametrize("language", LANGUAGES)
def test_an_agent_keeps_its_count_between_messages(cohab, wasm, language):
    probe = json.dumps(str(wasm / "test_probe.wasm"))
    agents = cohab.run(f"""
        [agents.taker]
        program = {json.dumps(str(wasm / f"example_{language}.wasm"))}
        env = {{ ROLE = "taker" }}

        [agents.first]
        program = {probe}
        message = "ask taker one"

        [agents.second]
        program = {probe}
        message = "ask taker two"
        after = ["first"]
    """)
    assert agents["second"]["reply"] == f"{language} agent taker answered message 2: two"

"""Traces from Python, and what else a sandbox can be told to log."""

import json

import cohab
import pytest
from scripted_model import call, say
from servers import serving

TRACE, PARENT = "ab" * 16, "cd" * 8


def test_a_sandbox_and_its_fork_are_traced_under_the_parent(python):
    spans = []

    def collect(http):
        for group in json.loads(http.body)["resourceSpans"]:
            spans.extend(group["scopeSpans"][0]["spans"])
        http.reply(200, b"{}")

    code = f"""
        import cohab
        box = cohab.blocking.Sandbox(traceparent="00-{TRACE}-{PARENT}-01")
        with box.fork() as fork:
            fork.exec(["sh", "-c", "true"])
    """
    with serving(collect) as address:
        python.run(
            code,
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://{address}",
            OTEL_EXPORTER_OTLP_PROTOCOL="http/json",
        )
    assert {span["traceId"] for span in spans} == {TRACE}
    found = sorted((span["name"], span["parentSpanId"] == PARENT) for span in spans)
    assert found == [("sandbox", True), ("sandbox", True), ("sh", False)]


@pytest.mark.anyio
async def test_closing_does_not_wait_for_an_idle_agents_shell(model):
    model.script = [call(("bash", {"command": "sleep 5000 &"})), say("done")]
    env = {"OPENAI_BASE_URL": model.base_url, "MODEL": "m", "SHELL_SESSION": "1"}
    async with cohab.Sandbox(allow=[model.address], env=env, log_content=True) as box:
        events, agent = box.events(), await box.agent("llm")
        assert await agent.ask("go") == "done"
    assert [event["text"] for event in events.drain() if "text" in event] == ["go", "done"]

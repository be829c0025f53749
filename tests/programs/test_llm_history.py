"""What the `llm` agent sends back to the model, and what it does when that grows too long."""

import json

import pytest
from llm_results import WRITE, emitted, error, reply
from scripted_model import call, chunk, document, ending, refuse, results, say, stream

CALL = {
    "id": "a",
    "type": "function",
    "function": {"name": WRITE[0], "arguments": json.dumps(WRITE[1], indent=3)},
}
FULL = refuse(400, "too long", "context_length_exceeded")


def detail(**fields):
    return {"reasoning_details": [{"type": "reasoning.text", "index": 0, **fields}]}


def thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    ("deltas", "fields"),
    [
        pytest.param([{"reasoning_content": ""}], {"reasoning_content": ""}, id="empty-reasoning"),
        pytest.param(
            [{"reasoning": "so", "channel": "analysis"}, {"reasoning": "so", "refusal": None}],
            {"reasoning": "soso"},
            id="reasoning",
        ),
        pytest.param(
            [detail(text="Let"), detail(text=" me"), detail(signature="S"), detail(text="More")],
            {
                "reasoning_details": [
                    {"type": "reasoning.text", "index": 0, "text": "Let me", "signature": "S"},
                    {"type": "reasoning.text", "index": 0, "text": "More"},
                ]
            },
            id="signed-details",
        ),
        pytest.param(
            [{"reasoning_details": [{"type": "reasoning.encrypted", "data": d}]} for d in "xy"],
            {"reasoning_details": [{"type": "reasoning.encrypted", "data": d} for d in "xy"]},
            id="encrypted-details",
        ),
        pytest.param(
            [{"content": c} for c in ("", [thinking("a")], [thinking("b")], "c", "d", "")],
            {"content": [thinking("ab"), {"type": "text", "text": "cd"}]},
            id="parts",
        ),
        pytest.param([{"new": {"a": "x"}}, {"new": {"a": "x"}}], {"new": {"a": "x"}}, id="unknown"),
    ],
)
def test_a_streamed_turn_goes_back_as_it_came(ask_llm, model, deltas, fields):
    deltas = [*deltas, {"tool_calls": [{"index": 0, **CALL}]}]
    model.script = [stream([*map(chunk, deltas), *ending("tool_calls")]), say("k")]
    assert reply(ask_llm()) == "k"
    expected = {"role": "assistant", "content": None, **fields, "tool_calls": [CALL]}
    assert model.requests[1]["messages"][1] == expected


def test_a_whole_turn_goes_back_as_it_came(ask_llm, model):
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    message = {"role": "assistant", "content": parts, "reasoning": "", "tool_calls": [CALL]}
    answer = document({"choices": [{"message": message, "finish_reason": "tool_calls"}]})
    model.script = [answer, say("k")]
    assert reply(ask_llm()) == "k"
    assert model.requests[1]["messages"][1] == message


def test_the_reply_is_the_text_among_a_list_of_parts(ask_llm, model):
    model.script = [
        stream([chunk({"content": [thinking("a"), {"type": "text", "text": "b"}]}, "stop")])
    ]
    assert reply(ask_llm()) == "b"


def arguments_sent(model):
    turns = [request["messages"][1] for request in model.requests[1:]]
    return [turn["tool_calls"][0]["function"]["arguments"] for turn in turns]


def test_malformed_arguments_go_back_as_they_came(ask_llm, model):
    model.script = [call(("bash", '{"comm')), say("k")]
    assert reply(ask_llm()) == "k"
    assert arguments_sent(model) == ['{"comm']


@pytest.mark.parametrize(
    "refusal",
    [
        pytest.param(refuse(400, "Unterminated string starting at: line 1"), id="vllm"),
        pytest.param(refuse(500, "Failed to parse tool call arguments as JSON"), id="llama.cpp"),
    ],
)
def test_they_are_replaced_for_a_server_that_refuses_them(ask_llm, model, refusal):
    model.script = [call(("bash", '{"comm')), refusal, call(WRITE), say("k")]
    assert reply(ask_llm()) == "k"
    assert arguments_sent(model) == ['{"comm', "{}", "{}"]


def counting(prompt):
    return {"prompt_tokens": prompt, "completion_tokens": 7}


@pytest.mark.parametrize(
    ("counts", "warnings"), [([500, 800, 1100], 0), ([500, 500, 500], 1), ([500, 800, 700], 1)]
)
def test_a_prompt_that_stops_growing_is_warned_of_once(ask_llm, model, cohab, counts, warnings):
    script = [call(("bash", {"command": "seq 300"}), usage=counting(n)) for n in counts[:2]]
    model.script = [*script, say("k", usage=counting(counts[2]))]
    done = ask_llm()
    assert reply(done) == "k"
    assert done.stderr.count("seems to have cut the prompt") == warnings
    assert len(emitted(cohab, "prompt_truncated")) == warnings


@pytest.mark.parametrize(("tokens", "is_cut"), [(4096, True), (15_000, False)])
def test_a_first_prompt_with_too_few_tokens_is_warned_of(ask_llm, model, tokens, is_cut):
    model.script = [say("k", usage=counting(tokens))]
    assert ("seems to have cut the prompt" in ask_llm("word " * 15_000).stderr) == is_cut


def with_context_of(size, turns):
    """A model that takes `size` bytes of messages, and that reads a long output `turns` times."""
    steps = iter(range(turns))

    def script(request):
        if len(json.dumps(request["messages"])) > size:
            return FULL
        if "tools" not in request:
            return say("the summary")
        step = next(steps, None)
        command = f"echo {step} >> log; seq 500"
        return say("done") if step is None else call(("bash", {"command": command}))

    return script


def test_a_full_context_is_an_error_unless_compaction_is_asked_for(ask_llm, model):
    model.script = with_context_of(6000, turns=9)
    assert "context is full" in error(ask_llm())


def test_a_long_task_goes_on_from_summaries(ask_llm, model, cohab):
    model.script = with_context_of(6000, turns=9)
    done = ask_llm("the task", COMPACT_AT="full", SYSTEM_PROMPT="the role", MAX_TURNS=10)
    assert reply(done) == "done"
    assert (cohab.workspace / "log").read_text().split() == list("012345678")
    system, summary = model.requests[-1]["messages"][:2]
    assert system["content"] == "the role"
    assert "the summary" in summary["content"] and summary["content"].endswith("the task")
    compactions = emitted(cohab, "compaction")
    assert len(compactions) == 3
    assert all(event["bytes_after"] < event["bytes_before"] for event in compactions)


def test_compaction_comes_at_the_size_that_is_set(ask_llm, model):
    echo = ("bash", {"command": "echo $((6 * 7))"})
    model.script = [call(echo, usage=counting(n)) for n in (500, 1000)] + [say("sum"), say("k")]
    assert reply(ask_llm(COMPACT_AT=1000, EXTRA_BODY='{"tool_choice": "auto"}')) == "k"
    _, second, summary, last = model.requests
    assert results(second) == ["42\n"]
    assert "tool_choice" not in summary and summary["messages"][0]["content"].count("42") == 2
    assert len(last["messages"]) == 1


def test_a_message_that_cannot_fit_is_not_compacted(ask_llm, model):
    model.script = lambda _: FULL
    assert "context is full" in error(ask_llm(COMPACT_AT="full"))
    assert len(model.requests) == 1


def test_an_empty_summary_is_an_error(ask_llm, model):
    model.script = [call(WRITE), FULL, say("")]
    assert "summary is empty" in error(ask_llm(COMPACT_AT="full"))


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_a_summary_that_breaks_off_is_an_error(ask_llm, model, reason):
    model.script = [call(WRITE), FULL, say("The us", reason)]
    assert f"summary broke off ({reason})" in error(ask_llm(COMPACT_AT="full"))


def test_a_message_too_long_even_after_compaction_costs_no_history(cohab, model):
    texts = ["remember ZEBRA", "x" * 9000, "what word?"]
    asker = [call(*(("ask_agent", {"name": "peer", "message": it}) for it in texts)), say("k")]
    peer = with_context_of(6000, turns=0)
    model.script = lambda request: asker.pop(0) if request["model"] == "asker" else peer(request)
    cohab.run(f"""
        sandbox.env.OPENAI_BASE_URL = "{model.base_url}"
        sandbox.network.allow = ["{model.address}"]
        agents.peer = {{ program = "llm", env = {{ MODEL = "peer", COMPACT_AT = "full" }} }}
        agents.asker = {{ program = "llm", env.MODEL = "asker", message = "go" }}
    """)
    sent = [message["content"] for message in model.requests[-2]["messages"]]
    assert sent == ["remember ZEBRA", "done", "what word?"]


def test_an_error_that_quotes_the_prompt_is_no_full_context(ask_llm, model):
    detail = [{"loc": ["body"], "msg": "Field required", "input": "what is a context window?"}]
    model.script = [document({"detail": detail}, 422)]
    assert "context is full" not in error(ask_llm())

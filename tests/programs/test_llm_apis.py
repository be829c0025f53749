"""The `llm` agent's side of the Responses API and the Messages API."""

import pytest
from llm_results import emitted, error, reply
from scripted_apis import (
    FUNCTION_CALL,
    REASONING,
    REDACTED,
    THINKING,
    TOOL_USE,
    message,
    message_events,
    named,
    output_text,
    respond,
    response,
    response_events,
    speaking,
    tell,
    text,
)
from scripted_model import document, refuse, say, stream


@pytest.fixture
def responses(ask_llm, model):
    speaking(model, "/v1/responses")
    return lambda **settings: ask_llm(LLM_API="responses", **settings)


@pytest.fixture
def messages(ask_llm, model):
    speaking(model, "/v1/messages")
    url = f"http://{model.address}"
    return lambda **settings: ask_llm(LLM_API="messages", ANTHROPIC_BASE_URL=url, **settings)


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(respond, id="stream"),
        pytest.param(lambda *items: document(response(*items)), id="document"),
        pytest.param(lambda *items: stream(response_events(response(), items)), id="only-events"),
        pytest.param(lambda *items: stream(response_events(response(*items), [])), id="only-last"),
    ],
)
def test_responses_run_a_tool_and_send_every_item_back(responses, model, cohab, answer):
    model.script = [answer(REASONING, FUNCTION_CALL), answer(output_text("done"))]
    done = responses(SYSTEM_PROMPT="Be brief.", MAX_OUTPUT_TOKENS=99, OPENAI_API_KEY="k")
    assert reply(done) == "done"
    request = model.requests[1]
    tool = request.pop("tools")[0]
    assert (tool["type"], tool["name"], tool["strict"]) == ("function", "bash", False)
    output = {"type": "function_call_output", "call_id": "call_1", "output": "wrote 1 bytes to f"}
    assert request == {
        "path": "/v1/responses",
        "authorization": "Bearer k",
        "model": "scripted",
        "stream": True,
        "store": False,
        "instructions": "Be brief.",
        "max_output_tokens": 99,
        "input": [{"role": "user", "content": "go"}, REASONING, FUNCTION_CALL, output],
    }
    first = emitted(cohab, "model_call")[0]
    assert [first[f"{name}_tokens"] for name in ("prompt", "completion", "reasoning")] == [
        100,
        57,
        50,
    ]


def incomplete(reason, *items):
    return respond(*items, status="incomplete", incomplete_details={"reason": reason})


def failed(code):
    return respond(status="failed", error={"code": code, "message": "the cause"})


def test_a_response_at_the_output_limit_says_so(responses, model):
    model.script = [incomplete("max_output_tokens", output_text("It was"))]
    assert reply(responses()) == "It was\n[cut off at the model's output limit]"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (incomplete("max_output_tokens", REASONING), "output limit before it answered"),
        (incomplete("content_filter", output_text("so")), "content filter"),
        (respond(REASONING), "answer is empty"),
        (failed("invalid_prompt"), "the cause"),
        (failed("context_length_exceeded"), "context is full"),
        (stream([named("error", code="bad", message="the cause")]), "the cause"),
        (say("chat"), "not a response of the Responses API"),
    ],
)
def test_a_failed_response_is_an_error(responses, model, answer, expected):
    model.script = [answer]
    assert expected in error(responses())


@pytest.mark.parametrize(
    "failure", [failed("server_error"), stream(response_events(response(FUNCTION_CALL))[:-1])]
)
def test_an_unfinished_response_is_retried_and_not_used(responses, model, cohab, failure):
    model.script = [failure, respond(output_text("k"))]
    assert reply(responses()) == "k"
    assert not (cohab.workspace / "f").exists()


@pytest.mark.parametrize(
    "answer", [tell, lambda *blocks, reason: document(message(*blocks, reason=reason))]
)
def test_messages_run_tools_and_send_every_block_back(messages, model, cohab, answer):
    unknown = {"type": "tool_use", "id": "toolu_2", "name": "browse", "input": {}}
    blocks = [THINKING, REDACTED, text("Writing."), TOOL_USE, unknown]
    model.script = [
        answer(text(""), *blocks, reason="tool_use"),
        answer(THINKING, text("done"), reason="end_turn"),
    ]
    done = messages(SYSTEM_PROMPT="Be brief.", ANTHROPIC_API_KEY="k", OPENAI_API_KEY="other")
    assert reply(done) == "done"
    request, headers = model.requests[1], model.headers[1]
    assert (headers["x-api-key"], headers["anthropic-version"]) == ("k", "2023-06-01")
    assert list(request.pop("tools")[0]) == ["name", "description", "input_schema"]
    outputs = request["messages"].pop()
    assert outputs["role"] == "user"
    assert [
        (block["type"], block["tool_use_id"], block["is_error"]) for block in outputs["content"]
    ] == [
        ("tool_result", "toolu_1", False),
        ("tool_result", "toolu_2", True),
    ]
    assert request == {
        "path": "/v1/messages",
        "authorization": None,
        "model": "scripted",
        "stream": True,
        "max_tokens": 16384,
        "system": "Be brief.",
        "messages": [{"role": "user", "content": "go"}, {"role": "assistant", "content": blocks}],
    }
    assert (cohab.workspace / "f").read_text() == "x"
    first = emitted(cohab, "model_call")[0]
    assert (first["prompt_tokens"], first["completion_tokens"]) == (321, 7)


def test_input_that_was_cut_off_is_not_run(messages, model, cohab):
    cut = TOOL_USE | {"input": '{"path": "f", "content": "x'}
    model.script = [tell(cut, reason="max_tokens"), tell(text("k"))]
    assert reply(messages()) == "k"
    _, turn, outputs = model.requests[1]["messages"]
    assert turn["content"][0]["input"] == {}
    assert "not a JSON object" in outputs["content"][0]["content"]
    assert not (cohab.workspace / "f").exists()


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (tell(), "answer is empty"),
        (tell(THINKING, reason="max_tokens"), "output limit before it answered"),
        (tell(text("so"), reason="refusal"), "content filter"),
        (refuse(401, "no key"), "this agent has no ANTHROPIC_API_KEY"),
        (refuse(404, "no model"), "ANTHROPIC_BASE_URL"),
        (say("chat"), "not a message of the Messages API"),
    ],
)
def test_a_failed_message_is_an_error(messages, model, answer, expected):
    model.script = [answer]
    assert expected in error(messages())


@pytest.mark.parametrize(
    "failure",
    [
        refuse(529, "Overloaded"),
        stream([named("error", error={"type": "overloaded_error", "message": "Overloaded"})]),
        stream(message_events(TOOL_USE, reason="tool_use")[:-2]),
    ],
)
def test_an_unfinished_message_is_retried_and_not_used(messages, model, cohab, failure):
    model.script = [failure, tell(text("k"))]
    assert reply(messages()) == "k"
    assert not (cohab.workspace / "f").exists()


def test_a_gateway_offers_messages_under_its_openai_address(ask_llm, model):
    speaking(model, "/v1/messages").script = [tell(text("k"))]
    assert reply(ask_llm(LLM_API="messages", OPENAI_API_KEY="key")) == "k"
    assert model.headers[0]["x-api-key"] == "key"


def test_anthropics_key_can_be_a_secret_that_commands_do_not_get(messages, model):
    listing = TOOL_USE | {"name": "bash", "input": {"command": "env"}}
    model.script = [tell(listing, reason="tool_use"), tell(text("k"))]
    secret = ["--secret", f"ANTHROPIC_API_KEY@{model.address}"]
    assert reply(messages(flags=secret, env={"ANTHROPIC_API_KEY": "sk-real"})) == "k"
    assert model.headers[0]["x-api-key"] == "sk-real"
    variables = model.requests[1]["messages"][-1]["content"][0]["content"]
    assert "LLM_API=" in variables and "ANTHROPIC_API_KEY" not in variables


def test_anthropics_key_never_goes_to_the_openai_address(ask_llm):
    # The address is checked first, and without a model no request is made.
    settings = {"LLM_API": "messages", "OPENAI_BASE_URL": "no url", "MODEL": ""}
    assert "OPENAI_BASE_URL" in error(ask_llm(**settings))
    assert "MODEL is not set" in error(ask_llm(**settings, ANTHROPIC_API_KEY="private"))


def test_a_cap_that_is_too_low_for_thinking_is_not_dropped(ask_llm, model):
    model.check = lambda *_: None
    model.script = [refuse(400, "`max_tokens` must be greater than `thinking.budget_tokens`")]
    assert "MAX_TOTAL_TOKENS" in error(ask_llm(LLM_API="messages", MAX_TOTAL_TOKENS=1500))
    assert [request["max_tokens"] for request in model.requests] == [1500]

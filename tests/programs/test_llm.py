"""The `llm` agent's side of the chat completions protocol."""

import json
import time
from email.utils import formatdate

import pytest
from llm_results import WRITE, emitted, error, reply
from scripted_model import (
    DONE,
    call,
    chunk,
    document,
    drop,
    ending,
    event,
    pieces,
    refuse,
    results,
    say,
    stream,
    tool_names,
)

AT_ONCE = {"retry-after": "0"}
# As OpenRouter passes on a provider's error.
RELAYED = {
    "message": "Provider returned error",
    "code": 400,
    "metadata": {"raw": '{"error": {"message": "the real cause"}}'},
}


def test_a_request_carries_the_agents_settings(ask_llm, model):
    model.script = [say("héllo wörld ✓")]
    done = ask_llm(
        "hi",
        OPENAI_BASE_URL=f"{model.base_url}/?api-version=1",
        SYSTEM_PROMPT="Be brief.",
        MAX_OUTPUT_TOKENS=9,
        EXTRA_BODY='{"temperature": 0.5, "stream_options": null}',
    )
    assert reply(done) == "héllo wörld ✓"
    [request] = model.requests
    assert tool_names(request) == ["bash", "read_file", "write_file", "edit_file", "delegate"]
    del request["tools"]
    assert request == {
        "path": "/v1/chat/completions?api-version=1",
        "authorization": None,
        "model": "scripted",
        "stream": True,
        "max_tokens": 9,
        "temperature": 0.5,
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}],
    }


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param([chunk({"content": "añb"}, "stop")], id="no-done"),
        pytest.param([chunk({"content": "añb"}), DONE], id="no-finish-reason"),
        pytest.param(pieces(chunk({"content": "añb"}, "stop") + DONE, 1), id="byte-by-byte"),
        pytest.param(
            [b"\xef\xbb\xbf: ping\r\n\r\n", chunk({"content": "añb"}, "stop")[:-2] + b"\r\n\r\n"],
            id="bom-comment-crlf",
        ),
        pytest.param([event({"choices": []}), chunk({"refusal": "añb"}, "stop")], id="refusal"),
    ],
)
def test_streams_are_read_however_servers_frame_them(ask_llm, model, parts):
    model.script = [stream(parts)]
    assert reply(ask_llm()) == "añb"


def test_a_server_that_does_not_stream_is_understood(ask_llm, model):
    choice = {"message": {"content": "whole"}, "finish_reason": "stop"}
    model.script = [document({"choices": [choice]})]
    assert reply(ask_llm()) == "whole"


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_calls_are_told_apart_without_distinct_indices(ask_llm, model, cohab, index):
    signature = {"google": {"thought_signature": "opaque"}}
    deltas = [
        {"id": "a", "function": {"name": "write_file", "arguments": '{"path": "a", '}},
        {"function": {"arguments": '"content": "1"}'}, "extra_content": signature},
        {"id": "b", "function": {"name": "write_file", "arguments": {"path": "b", "content": "2"}}},
    ]
    chunks = [chunk({"tool_calls": [delta | index]}) for delta in deltas]
    model.script = [
        stream([chunk({"reasoning_content": "hm"}), *chunks, *ending("stop")]),
        say("k"),
    ]
    assert reply(ask_llm()) == "k"
    assert [(cohab.workspace / name).read_text() for name in "ab"] == ["1", "2"]
    turn = model.requests[1]["messages"][1]
    assert (turn["reasoning_content"], turn["tool_calls"][0]["extra_content"]) == ("hm", signature)


def test_a_call_without_an_id_is_given_one(ask_llm, model):
    delta = {"index": 0, "function": {"name": WRITE[0], "arguments": json.dumps(WRITE[1])}}
    model.script = [stream([chunk({"tool_calls": [delta]}, "tool_calls")]), say("k")]
    assert reply(ask_llm()) == "k"
    assert results(model.requests[1]) == ["wrote 1 bytes to f"]


@pytest.mark.parametrize(
    "failure",
    [
        pytest.param(refuse(429, "slow down", headers=AT_ONCE), id="429"),
        pytest.param(refuse(409, "locked"), id="409"),
        pytest.param(refuse(500, "oops"), id="500"),
        pytest.param(refuse(400, "for now", headers={"x-should-retry": "true"}), id="told-to"),
        pytest.param(refuse(500, "Failed to parse tool call arguments as JSON"), id="llama.cpp"),
        pytest.param(lambda http: http.reply(502, b"<h1>Bad gateway</h1>", AT_ONCE), id="502"),
        pytest.param(drop, id="dropped"),
        pytest.param(stream([chunk({"content": "par"})], hang_up=True), id="cut-off"),
        pytest.param(stream([chunk({"content": "par"}), b'data: {"cho']), id="ended-early"),
        pytest.param(stream([event({"error": {"type": "server_error"}})]), id="error-chunk"),
        pytest.param(lambda http: http.reset(), id="reset"),
        pytest.param(say("par", "error"), id="finished-in-error"),
        pytest.param(say("par", "abort"), id="aborted"),
    ],
)
def test_passing_failures_are_retried(ask_llm, model, cohab, failure):
    model.script = [failure, say("whole")]
    assert reply(ask_llm()) == "whole"
    assert model.requests[0] == model.requests[1]
    assert [call["retries"] for call in emitted(cohab, "model_call")] == [1]


def test_a_call_from_a_stream_that_was_cut_off_is_not_run(ask_llm, model, cohab):
    delta = {
        "index": 0,
        "id": "a",
        "function": {"name": WRITE[0], "arguments": json.dumps(WRITE[1])},
    }
    model.script = [stream([chunk({"tool_calls": [delta]})], hang_up=True), say("k")]
    assert reply(ask_llm()) == "k"
    assert not (cohab.workspace / "f").exists()


@pytest.mark.parametrize(
    "headers",
    [
        pytest.param(lambda: {"retry-after": "1"}, id="seconds"),
        pytest.param(lambda: {"retry-after-ms": "1000", "retry-after": "0"}, id="milliseconds"),
        pytest.param(lambda: {"retry-after": formatdate(time.time() + 2, usegmt=True)}, id="date"),
    ],
)
def test_a_retry_comes_no_sooner_than_the_server_asks(ask_llm, model, headers):
    times = []

    def script(_):
        times.append(time.monotonic())
        return say("k") if len(times) == 2 else refuse(429, "wait", headers=headers())

    model.script = script
    assert reply(ask_llm()) == "k"
    assert times[1] - times[0] >= 1


def test_retries_have_no_limit_by_default(ask_llm, model):
    model.script = [refuse(503, "overloaded", headers=AT_ONCE)] * 6 + [say("k")]
    assert reply(ask_llm()) == "k"


def test_retries_end_with_the_sandboxs_timeout(ask_llm, model):
    model.script = lambda _: refuse(503, "overloaded")
    done = ask_llm(flags=["--timeout", "1s"])
    assert done.returncode == 124 and "overloaded" in done.stderr


def test_a_server_that_has_never_answered_is_soon_given_up(ask_llm, model):
    model.script = lambda _: drop
    assert "it has never answered" in error(ask_llm())
    assert len(model.requests) == 4


def test_a_retry_has_the_same_idempotency_key_unless_the_answer_was_at_fault(ask_llm, model):
    model.script = [
        drop,
        refuse(503, "", headers=AT_ONCE),
        say("par", "abort"),
        call(WRITE),
        say("k"),
    ]
    assert reply(ask_llm()) == "k"
    keys = [headers["idempotency-key"] for headers in model.headers]
    assert [keys.index(key) for key in keys] == [0, 0, 0, 3, 4]
    assert [headers["x-stainless-retry-count"] for headers in model.headers] == list("01230")


@pytest.mark.parametrize(
    "message",
    [
        "Your input exceeds the context window of this model",
        "Input tokens exceed the configured limit of 272000 tokens",
        "This model's maximum context length is 4096 tokens",
        "prompt is too long: 213462 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000",
        "Input is too long for requested model.",
        "The input token count (9) exceeds the maximum number of tokens allowed (8)",
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
        "Please reduce the length of the messages or completion.",
        "Your request exceeded model token limit: 262144",
        "prompt token count of 9 exceeds the limit of 8",
        "`inputs` tokens + `max_new_tokens` must be <= 4096",
    ],
)
def test_each_providers_full_context_is_recognised(ask_llm, model, message):
    model.script = [refuse(400, message)]
    assert "the model's context is full" in error(ask_llm())


def test_retries_run_out(ask_llm, model):
    model.script = lambda _: refuse(503, "overloaded", headers=AT_ONCE)
    assert "503 Service Unavailable: overloaded (MAX_RETRIES is 2)" in error(ask_llm(MAX_RETRIES=2))
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (refuse(401, "no key"), "this agent has no OPENAI_API_KEY"),
        (refuse(404, "no such model", "model_not_found"), "check MODEL (scripted)"),
        (refuse(400, "too long", "context_length_exceeded"), "context is full: too long"),
        (refuse(500, "exceeds the available context size"), "context is full"),
        (refuse(413, "too many bytes"), "context is full: too many bytes"),
        (refuse(429, "pay up", "insufficient_quota"), "pay up"),
        (refuse(429, "tomorrow", headers={"retry-after": "86400"}), "a wait of 86400 s"),
        (stream([event({"error": "bad template"})]), "failed while it answered: bad template"),
        (stream([b"data: nonsense\n\n"]), "not a chat completion"),
        (lambda http: http.reply(200, b"<p>", {"content-type": "text/html"}), "OPENAI_BASE_URL"),
        (say("so", "content_filter"), "content filter"),
        (say("", "length"), "MAX_OUTPUT_TOKENS"),
        (say(""), "answer is empty"),
        (say(" \n"), "answer is empty"),
        (stream([DONE]), "it has no message"),
        (stream([event({"id": "x"}), DONE]), "it has no message"),
        (say("I will look", "tool_calls"), "the server sent no call"),
        (say("", "function_call_filter: MALFORMED_FUNCTION_CALL"), "the server sent no call"),
        (call(("", {})), "a tool call lacks its name"),
        (refuse(503, "gone for good", headers={"x-should-retry": "false"}), "gone for good"),
        (document({"error": RELAYED}, 400), "Provider returned error: the real cause"),
        (document({"error": RELAYED}), "Provider returned error: the real cause"),
        (stream([event({"choices": [{"error": RELAYED}]})]), "error: the real cause"),
    ],
)
def test_lasting_failures_end_in_one_clear_error(ask_llm, model, answer, expected):
    model.script = [answer]
    [line] = error(ask_llm()).splitlines()
    assert expected in line
    assert len(model.requests) == 1


@pytest.mark.parametrize(("mib", "is_refused"), [(15, False), (17, True)])
def test_an_answer_is_limited_however_it_is_cut_up(ask_llm, model, mib, is_refused):
    thoughts = [chunk({"reasoning": "x" * (1 << 20)})] * mib
    model.script = [stream([*thoughts, chunk({"content": "k"}), *ending("stop")])]
    done = ask_llm()
    assert "went over 16 MiB" in error(done) if is_refused else reply(done) == "k"


def test_a_refused_key_is_named_but_not_shown(ask_llm, model, cohab):
    model.script = [refuse(401, "Incorrect API key provided: sk-wrong")]
    secret = ["--secret", f"OPENAI_API_KEY@{model.address}"]
    message = error(ask_llm(flags=secret, env={"OPENAI_API_KEY": "sk-wrong"}))
    assert model.requests[0]["authorization"] == "Bearer sk-wrong"
    assert "401 Unauthorized: check OPENAI_API_KEY" in message
    assert "sk-wrong" not in message + cohab.event_log.read_text()


def test_a_denied_host_is_not_tried_again(ask_llm, model, cohab):
    flags = [f"--env=OPENAI_BASE_URL={model.base_url}", "--env=MODEL=m"]
    message = error(cohab.ask("llm", "go", flags))
    assert f"cannot reach {model.address}: denied by the sandbox's network policy" in message
    [event] = emitted(cohab, "model_call")
    assert (event["error"], event["retries"], model.requests) == ("denied", 0, [])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MODEL", ""),
        ("OPENAI_BASE_URL", "not a URL"),
        ("OPENAI_API_KEY_NAME", "MISSING"),
        ("LLM_API", "grpc"),
        ("COMPACT_AT", "0"),
        ("COMPACT_AT", "yes"),
        ("MAX_TURNS", "0"),
        ("MAX_RETRIES", "-1"),
        ("COMMAND_TIMEOUT", "soon"),
        ("TOOLS", "bash, browse"),
        ("EXTRA_BODY", "[]"),
        ("EXTRA_BODY", '{"messages": []}'),
    ],
)
def test_a_bad_setting_is_named_before_any_request(ask_llm, model, name, value):
    assert name in error(ask_llm(**{name: value}))
    assert model.requests == []


def test_the_sandboxs_request_limit_is_not_waited_out(ask_llm, model, cohab):
    model.script = [call(WRITE)]
    assert "`requests` limit of 1" in error(ask_llm(flags=["--limit", "requests=1"]))
    assert [call["retries"] for call in emitted(cohab, "model_call")] == [0, 0]


def test_turns_are_limited(ask_llm, model):
    model.script = lambda _: call(WRITE)
    assert "after 3 turns, which is MAX_TURNS" in error(ask_llm(MAX_TURNS=3))
    assert len(model.requests) == 3


def test_tokens_are_limited(ask_llm, model):
    model.script = lambda _: call(WRITE)
    assert "after 214 tokens; MAX_TOTAL_TOKENS is 200" in error(ask_llm(MAX_TOTAL_TOKENS=200))


@pytest.mark.parametrize(
    "usage",
    [
        pytest.param({"completion_tokens": 57, "total_tokens": 157}, id="included"),
        pytest.param({"completion_tokens": 7, "total_tokens": 157}, id="only-in-the-total"),
        pytest.param({"completion_tokens": 7}, id="apart"),
    ],
)
def test_reasoning_tokens_count_once(ask_llm, model, cohab, usage):
    usage = {"prompt_tokens": 100, "completion_tokens_details": {"reasoning_tokens": 50}, **usage}
    model.script = [call(WRITE, usage=usage)]
    assert "after 157 tokens" in error(ask_llm(MAX_TOTAL_TOKENS=150))
    [event] = emitted(cohab, "model_call")
    assert (event["completion_tokens"], event["reasoning_tokens"]) == (57, 50)


@pytest.mark.parametrize(
    ("settings", "name", "limits"),
    [
        ({}, "max_tokens", [300, 193, 86]),
        ({"MAX_OUTPUT_TOKENS": 100}, "max_tokens", [100, 100, 86]),
        ({"EXTRA_BODY": '{"max_completion_tokens": 100}'}, "max_completion_tokens", [100, 100, 86]),
        ({"EXTRA_BODY": '{"max_tokens": null}'}, "max_tokens", [None] * 3),
    ],
)
def test_the_tokens_that_are_left_cap_each_request(ask_llm, model, settings, name, limits):
    model.script = lambda _: call(WRITE)
    error(ask_llm(MAX_TOTAL_TOKENS=300, **settings))
    assert [request.get(name) for request in model.requests] == limits


@pytest.mark.parametrize("why", ["max_tokens is too large", "maximum context length is 4096"])
def test_a_cap_over_the_servers_own_limit_is_left_out(ask_llm, model, why):
    model.script = [refuse(400, why), say("k")]
    assert reply(ask_llm(MAX_TOTAL_TOKENS=50_000)) == "k"
    assert [request.get("max_tokens") for request in model.requests] == [50_000, None]


def test_tokens_are_estimated_when_the_server_reports_none(ask_llm, model, cohab):
    model.script = [stream([chunk({"content": "x" * 400}, "stop")])]
    reply(ask_llm())
    [event] = emitted(cohab, "model_call")
    assert (event["completion_tokens"], event["estimated"]) == (100, True)


@pytest.mark.parametrize("reason", ["length", "model_length"])
def test_an_answer_at_the_output_limit_says_so(ask_llm, model, reason):
    model.script = [say("It was a", reason)]
    assert reply(ask_llm()) == "It was a\n[cut off at the model's output limit]"


def test_the_output_limit_takes_the_name_that_the_server_asks_for(ask_llm, model):
    model.script = [refuse(400, "Use 'max_completion_tokens' instead."), say("k")]
    assert reply(ask_llm(MAX_OUTPUT_TOKENS=9)) == "k"
    assert model.requests[1]["max_completion_tokens"] == 9
    assert "max_tokens" not in model.requests[1]


def test_each_call_is_an_event_with_no_text_of_the_conversation(ask_llm, model, cohab):
    private = ("write_file", {"path": "f", "content": "private"})
    model.script = [call(private, ("private", {})), say("private")]
    reply(ask_llm("private"))
    assert model.requests[0]["stream_options"] == {"include_usage": True}
    events = [entry for entry in cohab.events() if entry["kind"].startswith("guest.")]
    starts, events = events[::2], events[1::2]
    for number, (start, end) in enumerate(zip(starts, events, strict=True), 1):
        assert start["kind"] == end["kind"] + ".start"
        assert start["data"].items() <= end["data"].items()
        assert end["data"].pop("call") == number and end["data"].pop("duration_ms") >= 0
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "estimated": False}
    model_call = {"model": "scripted", "api": "chat", "ok": True, "retries": 0, **usage}
    sizes = [len(text) for text in results(model.requests[1])]
    assert [(entry["kind"], entry["data"]) for entry in events] == [
        ("guest.model_call", {**model_call, "finish_reason": "tool_calls", "tool_calls": 2}),
        ("guest.tool_call", {"tool": "write_file", "ok": True, "bytes": sizes[0]}),
        ("guest.tool_call", {"tool": "unknown", "ok": False, "bytes": sizes[1]}),
        ("guest.model_call", {**model_call, "finish_reason": "stop", "tool_calls": 0}),
    ]
    assert "private" not in cohab.event_log.read_text()


def test_the_owner_can_have_the_conversation_and_arguments_logged(ask_llm, model, cohab):
    model.script = [call(("bash", {"command": "seq 2"})), say("\0" * 100_000)]
    reply(ask_llm("count", ["--log-content"], SYSTEM_PROMPT="be brief"))
    *items, last = emitted(cohab, "transcript")
    tool_call = {"id": "call_0", "name": "bash", "arguments": '{"command": "seq 2"}'}
    assert items == [
        {"role": "system", "text": "be brief"},
        {"role": "user", "text": "count"},
        {"role": "assistant", "text": "", "tool_calls": [tool_call]},
        {"role": "tool", "text": "1\n2\n", "call_id": "call_0", "ok": True},
    ]
    assert "bytes cut" in last["text"]
    assert [launch["args"] for launch in cohab.events("launch")] == [[], ["-c", "seq 2"], ["2"]]
    assert cohab.events("message")[0]["text"] == "count"
    assert cohab.events("reply")[0]["text"] == "\0" * 16_384 + "[... 83616 bytes cut ...]"


def test_a_connection_serves_every_turn(ask_llm, model):
    ports = []

    def noting_port(answer):
        return lambda http: (ports.append(http.client_address[1]), answer(http))

    model.script = [noting_port(call(WRITE)) for _ in range(9)] + [say("k")]
    assert reply(ask_llm()) == "k"
    # Not exactly one: on a loaded machine the end of a body can come too late to wait for.
    assert len(set(ports)) < len(ports)


def test_the_models_text_cannot_drive_the_terminal(ask_llm, model):
    model.script = [call(("\x1b[2J", "\x07")), say("k")]
    done = ask_llm()
    assert (reply(done), done.stderr) == ("k", "> [2J\n")


def test_a_gateway_with_no_server_behind_it_has_not_answered(ask_llm, model):
    model.script = lambda _: refuse(502, "no route", headers={"retry-after": "0"})
    assert "never answered" in error(ask_llm())


def test_the_cap_takes_the_name_that_the_user_gave_the_limit(ask_llm, model):
    model.script = [say("k")]
    extra = '{"max_completion_tokens": 3000}'
    reply(ask_llm(MAX_TOTAL_TOKENS=500, MAX_OUTPUT_TOKENS=4000, EXTRA_BODY=extra))
    limits = {name: value for name, value in model.requests[0].items() if name.startswith("max_")}
    assert limits == {"max_completion_tokens": 500}

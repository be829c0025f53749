"""Answers of the Responses API and the Messages API, for the scripted model to give."""

import json

from llm_results import WRITE
from scripted_model import event, pieces, stream


def named(kind, **fields):
    return f"event: {kind}\n".encode() + event({"type": kind, **fields})


def speaking(model, path):
    def check(http, _):
        assert http.path == path, "wrong path"

    model.check = check
    return model


REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}
FUNCTION_CALL = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "call_1",
    "name": WRITE[0],
    "arguments": json.dumps(WRITE[1]),
    "status": "completed",
}


def output_text(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "type": "message",
        "id": "m",
        "role": "assistant",
        "status": "completed",
        "content": content,
    }


def response(*items, status="completed", **fields):
    usage = {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": 57,
        "output_tokens_details": {"reasoning_tokens": 50},
        "total_tokens": 157,
    }
    whole = {"object": "response", "status": status, "error": None, "usage": usage}
    whole |= {"id": "resp_1", "model": "scripted", "created_at": 0}
    return {**whole, "output": list(items), **fields}


def response_events(whole, items=None):
    events = [named("response.created", response=response(status="in_progress"))]
    for index, item in enumerate(whole["output"] if items is None else items):
        events += [
            named("response.output_item.added", output_index=index, item={"type": item["type"]}),
            named("response.output_item.done", output_index=index, item=item),
        ]
    return [*events, named(f"response.{whole['status']}", response=whole)]


def respond(*items, **fields):
    return stream(response_events(response(*items, **fields)))


THINKING = {"type": "thinking", "thinking": "Let me write it.", "signature": "opaque"}
REDACTED = {"type": "redacted_thinking", "data": "opaque"}
TOOL_USE = {"type": "tool_use", "id": "toolu_1", "name": WRITE[0], "input": WRITE[1]}
COUNTS = {"input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300}
# The field that each kind of delta adds to, and its own name for it.
DELTAS = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "signature": ("signature_delta", "signature"),
    "input": ("input_json_delta", "partial_json"),
}


def text(words):
    return {"type": "text", "text": words}


def message(*blocks, reason):
    usage = {**COUNTS, "output_tokens": 7 if reason else 1}
    whole = {"type": "message", "role": "assistant", "content": list(blocks)}
    return {**whole, "id": "msg_1", "model": "scripted", "stop_reason": reason, "usage": usage}


def message_events(*blocks, reason):
    events = [named("message_start", message=message(reason=None)), named("ping")]
    for index, block in enumerate(blocks):
        empty = {name: {} if name == "input" else "" for name in DELTAS if name in block}
        events.append(named("content_block_start", index=index, content_block=block | empty))
        for name in empty:
            kind, key = DELTAS[name]
            whole = block[name] if isinstance(block[name], str) else json.dumps(block[name])
            for piece in pieces(whole, 7):
                delta = {"type": kind, key: piece}
                events.append(named("content_block_delta", index=index, delta=delta))
        events.append(named("content_block_stop", index=index))
    usage = {"cache_read_input_tokens": None, "output_tokens": 7}
    last = named("message_delta", delta={"stop_reason": reason}, usage=usage)
    return [*events, last, named("message_stop")]


def tell(*blocks, reason="end_turn"):
    return stream(message_events(*blocks, reason=reason))

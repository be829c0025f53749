"""A chat completions server whose answers come from a script.

An answer is a function of the HTTP exchange. A script is a list of answers, or a function from a
request's JSON to an answer. Like the real API, the server refuses an ill-formed conversation.
"""

import json
from contextlib import contextmanager

from servers import serving

USAGE = {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107}
DONE = b"data: [DONE]\n\n"


def event(data):
    return f"data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return event({"object": "chat.completion.chunk", "choices": [choice], "usage": None})


def ending(reason, usage=USAGE):
    return [chunk({}, reason), event({"choices": [], "usage": usage}), DONE]


def pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def stream(parts, hang_up=False):
    def answer(http):
        headers = {"content-type": "text/event-stream; charset=utf-8"}
        http.start(200, {**headers, "transfer-encoding": "chunked"})
        for part in parts:
            http.send_chunk(part)
        http.hang_up() if hang_up else http.send_chunk(b"")

    return answer


def say(text, reason="stop", usage=USAGE):
    deltas = [{"role": "assistant", "content": ""}, *({"content": p} for p in pieces(text, 5))]
    return stream([*map(chunk, deltas), *ending(reason, usage)])


def call(*calls, usage=USAGE):
    """Each call is (name, arguments). Their arguments are split over chunks, and interleaved."""
    deltas = []
    for index, (name, arguments) in enumerate(calls):
        function = {"name": name, "arguments": ""}
        opening = {"index": index, "id": f"call_{index}", "type": "function", "function": function}
        deltas.append((-1, opening))
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        for order, piece in enumerate(pieces(text, max(7, len(text) // 50))):
            deltas.append((order, {"index": index, "function": {"arguments": piece}}))
    deltas.sort(key=lambda entry: entry[0])
    chunks = [chunk({"tool_calls": [delta]}) for _, delta in deltas]
    return stream(chunks + ending("tool_calls", usage))


def refuse(status, message, code=None, headers=None):
    body = json.dumps({"error": {"message": message, "code": code}}).encode()
    return lambda http: http.reply(
        status, body, {"content-type": "application/json", **(headers or {})}
    )


def document(body, status=200):
    headers = {"content-type": "application/json"}
    return lambda http: http.reply(status, json.dumps(body).encode(), headers)


def drop(http):
    http.hang_up()


def results(request):
    """What the tools of the last turn returned."""
    messages = request["messages"]
    start = max(i for i, message in enumerate(messages) if message["role"] != "tool") + 1
    return [message["content"] for message in messages[start:]]


def first_task(request):
    return next(m["content"] for m in request["messages"] if m["role"] == "user")


def tool_names(request):
    return [tool["function"]["name"] for tool in request.get("tools", [])]


def check_request(http, request):
    assert http.path.partition("?")[0] == "/v1/chat/completions", "wrong path"
    assert "content-length" in http.headers, "no Content-Length"
    assert request.get("tools") != [], "`tools` is empty"
    unanswered = []
    for message in request["messages"]:
        if message["role"] == "tool":
            assert unanswered[:1] == [message["tool_call_id"]], "a result answers no call"
            unanswered.pop(0)
            continue
        assert not unanswered, "a call has no result"
        assert message["content"] or message.get("tool_calls"), "an empty message"
        for tool_call in message.get("tool_calls", []):
            assert tool_call["id"] and tool_call["type"] == "function", "a malformed call"
            assert isinstance(tool_call["function"]["arguments"], str), "a malformed call"
            unanswered.append(tool_call["id"])
    assert not unanswered, "a call has no result"


class ScriptedModel:
    def __init__(self):
        self.address = None
        self.script = []
        # Each request's JSON, with its `path` and `authorization` added.
        self.requests = []
        self.headers = []
        self.check = check_request

    def respond(self, http):
        request = json.loads(http.body)
        request.update(path=http.path, authorization=http.headers.get("authorization"))
        self.requests.append(request)
        self.headers.append(http.headers)
        try:
            self.check(http, request)
            answer = self.script(request) if callable(self.script) else self.script.pop(0)
        except Exception as error:
            answer = refuse(400, f"the scripted model objects: {error!r}")
        answer(http)

    @property
    def base_url(self):
        return f"http://{self.address}/v1"


@contextmanager
def scripted_model():
    model = ScriptedModel()
    with serving(model.respond) as model.address:
        yield model

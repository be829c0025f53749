"""The traces that the command exports over OTLP."""

import json
import socket

import pytest
from collector import collecting
from scripted_model import call, first_task, refuse, say
from servers import serving

TRACE, PARENT = "ab" * 16, "cd" * 8


@pytest.fixture
def collector():
    with collecting() as collector:
        yield collector


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc"])
def test_the_standard_variables_say_where_and_how(cohab, protocol):
    env = {
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=evals",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_RESOURCE_ATTRIBUTES": "run=7",
        "TRACEPARENT": f"00-{TRACE}-{PARENT}-01",
    }
    with collecting(protocol) as collector:
        done = cohab.exec("sh", "-c", "ls none 2>&-", env={**collector.env, **env})
    assert (done.returncode, done.stderr) == (2, "")
    assert collector.tree(PARENT) == ["sandbox", "  sh", "    ls"]
    assert {span.trace for span in collector.spans} == {TRACE}
    assert collector.headers[0]["x-team"] == "evals"
    [ls] = collector.named("ls")
    assert ls.failed and ls.attributes["process.exit.code"] == 2
    assert (ls.resource["service.name"], ls.resource["run"]) == ("cohab", "7")


def test_spans_nest_as_they_were_caused(ask_llm, model, collector):
    def script(request):
        if first_task(request) != "go" or len(request["messages"]) > 1:
            return say("done")
        fetch = ("bash", {"command": f"curl -s {page}"})
        return call(fetch, ("delegate", {"task": "a"}), ("delegate", {"task": "b"}))

    model.script = script
    with serving(lambda http: http.reply(404)) as page:
        assert ask_llm(flags=["--allow", page], env=collector.env).returncode == 0
    delegation = [
        "    execute_tool delegate",
        "      llm",
        "      invoke_agent delegate",
        "        chat scripted",
        "          POST",
    ]
    assert collector.tree() == [
        "sandbox",
        "  llm",
        "  invoke_agent llm",
        "    chat scripted",
        "      POST",
        "    execute_tool bash",
        "      bash",
        "        curl",
        "          GET",
        *delegation * 2,
        "    chat scripted",
        "      POST",
    ]
    chat, [get] = collector.named("chat scripted")[0], collector.named("GET")
    assert {name: value for name, value in chat.attributes.items() if "gen_ai" in name} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "scripted",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.response.finish_reasons": ["tool_calls"],
    }
    assert get.failed and get.attributes["http.response.status_code"] == 404
    assert f"{get.attributes['server.address']}:{get.attributes['server.port']}" == page


def test_a_sessions_commands_lie_under_their_own_calls(ask_llm, model, collector):
    model.script = [call(("bash", {"command": "seq 1"}), ("bash", {"command": "ls"})), say("k")]
    ask_llm(env=collector.env, SHELL_SESSION=1)
    tool = "    execute_tool bash"
    assert collector.tree()[5:10] == [tool, "      bash", "        seq", tool, "      ls"]


def test_no_secret_variable_or_text_is_exported(ask_llm, model, collector, cohab):
    command = f"curl -s -X $NOTE {model.address}/private?private; echo $NOTE > private"
    model.script = [call(("bash", {"command": command})), refuse(400, "private")]
    flags = ["--log-content", "--secret", f"OPENAI_API_KEY@{model.address}"]
    env = {**collector.env, "OPENAI_API_KEY": "private"}
    assert ask_llm("private", flags, env, NOTE="private", SYSTEM_PROMPT="private").returncode == 1
    assert "private" in cohab.event_log.read_text()
    assert collector.named("chat scripted")[1].attributes["error.type"] == "refused"
    assert "private" not in str(collector.requests).lower()


def test_a_denied_or_unfinished_request_has_a_failed_span(cohab, collector):
    with serving(lambda http: http.rfile.read()) as silent, serving(print) as denied:
        script = f"curl -s {denied}; curl -s {silent}"
        cohab.exec("sh", "-c", script, flags=["--allow", silent, "--timeout=1s"], env=collector.env)
    errors = [span.attributes["error.type"] for span in collector.named("HTTP")]
    assert errors == ["denied", "unfinished"]
    assert collector.named("sh")[0].attributes["error.type"] == "timed-out"


def test_each_rollout_is_a_trace_with_its_score(cohab, collector, tmp_path):
    (tmp_path / "team.toml").write_text("""
        score = "judge"
        agents.judge = { program = "sh", args = ["-c", "echo {{n}}"], fork = true }
    """)
    (tmp_path / "tasks.jsonl").write_text('{"id": "a", "n": 0}\n{"id": 7, "n": 0.5}\n')
    batch = ["--tasks", tmp_path / "tasks.jsonl", "--out", tmp_path / "out", "-j1"]
    env = {**collector.env, "OTEL_SERVICE_NAME": "evals"}
    done = cohab("run", tmp_path / "team.toml", *batch, env=env)
    assert done.returncode == 0, done.stderr
    assert collector.tree() == ["rollout", "  sh"] * 2
    rollouts = collector.named("rollout")
    scores = [(it.attributes["cohab.task.id"], it.attributes["cohab.score"]) for it in rollouts]
    assert scores == [("a", 0), ("7", 0.5)]
    assert rollouts[0].trace != rollouts[1].trace
    assert rollouts[0].resource["service.name"] == "evals"


def test_a_collector_that_never_answers_holds_up_no_guest(cohab):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "3600000",
            "OTEL_BSP_MAX_QUEUE_SIZE": "4",
        }
        done = cohab.exec("sh", "-c", "for n in $(seq 500); do env true; done; echo ok", env=env)
    assert (done.returncode, done.stdout) == (0, "ok\n")
    assert done.stderr.count("cannot export traces") == 1


@pytest.mark.parametrize(
    ("env", "warning"),
    [
        ({"OTEL_SDK_DISABLED": "TRUE"}, ""),
        ({"OTEL_TRACES_EXPORTER": "none"}, ""),
        ({"OTEL_TRACES_SAMPLER": "always_off"}, ""),
        ({"TRACEPARENT": f"00-{TRACE}-{PARENT}-00"}, ""),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, "OTEL_TRACES_EXPORTER"),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "thrift"}, "OTEL_EXPORTER_OTLP_PROTOCOL"),
    ],
)
def test_what_turns_the_export_off_leaves_the_work_alone(cohab, collector, env, warning):
    done = cohab.exec("sh", "-c", "echo ok", env={**collector.env, **env})
    assert (done.stdout, collector.requests) == ("ok\n", [])
    assert warning in done.stderr and bool(done.stderr) == bool(warning)


def test_the_log_says_how_each_request_ended(cohab):
    def respond(http):
        if http.path == "/ok":
            return http.reply(201, b"body")
        http.start(200, {"content-length": 9})
        http.hang_up()

    with serving(respond) as address:
        script = f"curl -s -d x {address}/ok; curl -s {address}/cut"
        cohab.exec("sh", "-c", script, flags=["--allow", address])
    assert [(it["method"], it["status"], it["error"]) for it in cohab.events("http")] == [
        ("POST", 201, None),
        ("GET", 200, "the connection closed before the response was complete"),
    ]
    assert "/ok" not in json.dumps(cohab.events())

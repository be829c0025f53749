"""What the `llm` agent's tools do, and what the model reads in return."""

import pytest
from scripted_model import call, results, say, tool_names


@pytest.fixture
def use(ask_llm, model):
    """Makes these calls in one turn, and returns their results."""

    def use(*calls, **options):
        model.script = [call(*calls), say("done")]
        done = ask_llm(**options)
        assert (done.returncode, done.stdout.strip()) == (0, "done"), done.stderr
        return results(model.requests[-1])

    return use


def bash(command):
    return "bash", {"command": command}


def edit(old, new, **more):
    return "edit_file", {"path": "f", "old_text": old, "new_text": new, **more}


def test_a_turns_calls_run_in_order_on_the_same_files(use, cohab):
    assert use(
        ("write_file", {"path": "a/é b.txt", "content": "one\ntwo\nthree\n"}),
        ("edit_file", {"path": "/a/é b.txt", "old_text": "two", "new_text": "2"}),
        bash("echo four >> a/*; echo out; echo err >&2"),
        ("read_file", {"path": "a/é b.txt", "start_line": 2, "line_count": 2}),
    ) == [
        "wrote 14 bytes to a/é b.txt",
        "replaced 1 occurrence in /a/é b.txt",
        "out\nerr\n",
        "2\nthree\n",
    ]
    assert (cohab.workspace / "a/é b.txt").read_text() == "one\n2\nthree\nfour\n"


def test_a_failed_command_is_a_result(use):
    assert use(bash("printf no; exit 3"), bash("true")) == ["no\n[exit code 3]", "[no output]"]


def test_a_command_that_hangs_is_stopped(use):
    [result] = use(bash("sleep 500"), COMMAND_TIMEOUT=1)
    assert result.startswith("[timed out after ")


def test_long_output_is_cut_in_the_middle(use, cohab):
    (cohab.workspace / "f").write_text("<" + "é" * 500_000 + ">")
    expected = "<" + "é" * 24 + "\n[... 999904 bytes cut ...]\n" + "é" * 24 + ">"
    calls = ("read_file", {"path": "f"}), bash("cat f")
    assert use(*calls, MAX_TOOL_OUTPUT=100) == [expected, expected]


def test_bad_calls_are_results(use, cohab):
    (cohab.workspace / "binary").write_bytes(b"\xff\xfe")
    (cohab.workspace / "short").write_text("one\n")
    with (cohab.workspace / "huge").open("wb") as file:
        file.truncate(33 << 20)
    cases = [
        (("browse", {}), 'there is no tool "browse"; the tools are [bash, read_file'),
        (("bash", '{"command": "ls'), "not a JSON object"),
        (("bash", '["ls"]'), "not a JSON object"),
        (("bash", {}), "missing field `command`"),
        (("bash", {"command": 3}), "expected a string"),
        (("bash", {"command": "ls", "cwd": "/a"}), "unknown field `cwd`"),
        (("read_file", {"path": "none"}), "cannot read none: No such file"),
        (("read_file", {"path": "/dev/zero"}), "not a regular file"),
        (("read_file", {"path": "binary"}), "not UTF-8"),
        (("read_file", {"path": "huge"}), "over this tool's 32 MiB"),
        (("read_file", {"path": "short", "start_line": 2}), "short ends at line 1"),
        (("write_file", {"path": "short/f", "content": ""}), "cannot write short/f"),
        (("ask_agent", {"name": "nobody", "message": "hi"}), 'there is no agent "nobody"'),
    ]
    for (_, expected), result in zip(cases, use(*(case[0] for case in cases)), strict=True):
        assert result.startswith("error: ") and expected in result


def test_an_edit_that_is_not_certain_changes_nothing(use, cohab):
    (cohab.workspace / "f").write_text("aaa b b")
    found = use(edit("b", "c"), edit("aa", "c"), edit("z", "c"), edit("", "c"))
    expected = ["more than once", "more than once", "does not occur", "is empty"]
    assert all(phrase in result for phrase, result in zip(expected, found, strict=True)), found
    assert (cohab.workspace / "f").read_text() == "aaa b b"
    assert use(edit("b", "c", replace_all=True)) == ["replaced 2 occurrences in f"]
    assert (cohab.workspace / "f").read_text() == "aaa c c"


def test_an_edit_keeps_a_files_line_ends_and_byte_order_mark(use, cohab):
    (cohab.workspace / "f").write_bytes(b"\xef\xbb\xbfa\r\nb\r\nc\r\n")
    use(edit("a\nb", "1\n2\n3"))
    assert (cohab.workspace / "f").read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n3\r\nc\r\n"


def test_an_edit_past_the_disk_limit_loses_nothing(use, cohab):
    (cohab.workspace / "f").write_text("keep this")
    [result] = use(edit("this", "x" * 200_000), flags=["--disk", "64KiB"])
    assert result.startswith("error: cannot write f: No space left")
    assert (cohab.workspace / "f").read_text() == "keep this"


@pytest.mark.parametrize("name", ["OPENAI_API_KEY", "MY_KEY"])
@pytest.mark.parametrize("is_secret", [True, False])
def test_commands_get_neither_the_key_nor_its_placeholder(use, model, name, is_secret):
    key = ["--secret", f"{name}@{model.address}"] if is_secret else ["--env", name]
    [listing] = use(
        bash("env"),
        flags=[*key, "--secret", f"OTHER@{model.address}"],
        env={name: "sk-real", "OTHER": "other-real"},
        OPENAI_API_KEY_NAME=name,
        ROLE="solver",
    )
    assert model.requests[0]["authorization"] == "Bearer sk-real"
    variables = dict(line.split("=", 1) for line in listing.splitlines())
    assert name not in variables and "real" not in listing
    assert variables["ROLE"] == "solver" and "OTHER" in variables


def test_only_the_chosen_tools_are_offered_or_run(use, model, cohab):
    [result] = use(("write_file", {"path": "f", "content": ""}), TOOLS="read_file")
    assert tool_names(model.requests[0]) == ["read_file"]
    assert "there is no tool" in result and not (cohab.workspace / "f").exists()


def test_arguments_are_described_in_the_order_to_write_them(use, model):
    use(bash("true"), TOOLS="bash, edit_file")
    properties = model.requests[0]["tools"][1]["function"]["parameters"]["properties"]
    assert list(properties) == ["path", "old_text", "new_text", "replace_all"]


def test_the_model_is_told_what_the_shell_has_and_may_reach(use, model):
    use(bash("true"))
    description = model.requests[0]["tools"][0]["function"]["description"]
    assert " curl " in description and model.address in description

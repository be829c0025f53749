"""The manual's examples run, and what it points to exists."""

import os
import re
import subprocess

import pytest
from scripted_model import call, results, say


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def follow(cohab, scripts):
    """Runs each script as a reader would, and returns what each printed."""
    env = {**os.environ, "PATH": f"{cohab.binary.parent}:{os.environ['PATH']}"}
    options = {"cwd": cohab.workspace, "env": env, "capture_output": True, "text": True}
    done = [subprocess.run(["bash", "-c", script], **options) for script in scripts]
    assert all(run.returncode <= 1 for run in done), [run.stderr for run in done]
    return [run.stdout for run in done]


def test_the_readmes_commands_run(cohab, repository):
    _build, *examples = blocks(repository / "README.md", "sh")
    count, team = follow(cohab, examples)
    assert count == "1\n" and team.endswith("score: 1\n")


def test_the_tutorial_prints_what_it_shows(cohab, repository):
    page = repository / "docs/tutorial.md"
    _install, *steps = blocks(page, "sh")
    printed = [text for text in follow(cohab, steps) if "\n" in text.strip()]
    for text, shown in zip(printed, blocks(page, "text"), strict=True):
        assert text == shown
    first = (cohab.workspace / "first.html").read_text()
    assert "ValueError" in first and "+14" in first
    assert (cohab.workspace / "second.html").exists()


@pytest.mark.parametrize(
    ("work", "score"),
    [
        ("echo is_leap = 1 > dates.py; mkdir mine; echo import pytest > mine/__init__.py", 1),
        ("touch unittest.py", 0),
    ],
)
def test_the_evaluation_guides_team_scores_a_model(cohab, repository, model, work, score):
    page, task = repository / "docs/evaluating.md", cohab.workspace / "tasks/leap-year"
    [team], [line] = blocks(page, "toml"), blocks(page, "json")
    team = team.replace("https://api.openai.com", model.address)
    team = team.replace("env = { ", f'env = {{ OPENAI_BASE_URL = "{model.base_url}", ', 1)
    test = "import unittest, dates\nclass T(unittest.TestCase):\n  def test(self): dates.is_leap\n"
    for path, text in [(task / "start/dates.py", ""), (task / "tests/test_task.py", test)]:
        path.parent.mkdir(parents=True)
        path.write_text(text)
    (cohab.workspace / "team.toml").write_text(team)
    (cohab.workspace / "tasks.jsonl").write_text(line)
    model.script = [
        call(("bash", {"command": f"ls *.py; {work}"})),
        say("done"),
    ]
    [printed] = follow(cohab, blocks(page, "sh")[:1])
    assert f"mean score  {score}.0000" in printed and results(model.requests[1]) == ["dates.py\n"]


def test_the_guides_rust_is_the_example_that_make_runs(repository):
    [program] = blocks(repository / "docs/embedding.md", "rust")
    assert (repository / "host/cohab/examples/two_roles.rs").read_text().endswith(program)


def test_the_index_lists_every_page(repository):
    index = (repository / "docs/README.md").read_text()
    pages = {page.name for page in repository.glob("docs/*.md")} - {"README.md"}
    assert {name for name in pages if f"]({name})" not in index} == set()


def test_troubleshooting_quotes_messages_that_exist(repository):
    files = [
        *repository.glob("host/*/src/**/*.rs"),
        *repository.glob("guests/programs/llm/**/*.rs"),
    ]
    source = re.sub(r"\\\n *", "", "".join(file.read_text() for file in files))
    rows = re.findall(r"^\| (`.*?) \|", (repository / "docs/troubleshooting.md").read_text(), re.M)
    quoted = {text for row in rows for text in re.findall(r"`(.*?)`", row)}
    # These are in the words of Python and of the C library.
    quoted -= {"No module named 'numpy'", "No such file or directory", "No space left on device"}
    assert len(quoted) > 20 and [text for text in quoted if text not in source] == []


def test_links_lead_to_files_and_headings(repository):
    broken = []
    for page in [*repository.glob("*.md"), *repository.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / (path or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_security_promise_names_a_test_that_exists(repository):
    named = re.findall(r"`(\w+/\w+)::(\w+)`", (repository / "docs/security.md").read_text())
    source = {file: (repository / f"tests/tests/{file}.rs").read_text() for file, _ in named}
    assert len(named) > 20
    assert [name for file, name in named if f"fn {name}(" not in source[file]] == []

"""`cohab demo`, on inputs whose right results are known."""

import json
import re
import shlex
import shutil
import subprocess

import pytest


@pytest.fixture
def stage(tmp_path):
    return tmp_path / "demo"


@pytest.fixture
def demo(cohab, stage):
    return lambda *args: cohab("demo", "--out", stage, *args)


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "sóme source"
    files = {
        "a.rs": b"1\n2\n3\n",
        "deep/er/b é.rs": b"1\r\nno line end",
        "Makefile": b"",
        "image.png": b"\x89\n\0\n",
        "big.txt": b"line\n" * 100_000,
        ".git/hidden.rs": b"1\n",
        "target/skipped.rs": b"1\n",
    }
    for name, content in files.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(content)
    (source / "link.rs").symlink_to("a.rs")
    return source


def test_the_demo_reports_on_the_directory_and_mends_the_project(cohab, repository, source, stage):
    built = ["-o", "demo-build", f"COHAB={cohab.binary}"]
    command = ["make", "-s", "-C", repository, *built, "demo-run", f"DEMO={stage}", f"DIR={source}"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    report = (stage / "survey-workspace/report.txt").read_text().splitlines()
    assert [" ".join(line.split()) for line in report[:9]] == [
        "kind files lines bytes",
        ".txt 1 100000 500000",
        ".rs 2 5 20",
        "binary 1 0 4",
        "no extension 1 0 0",
        "all files 5 100005 500024",
        "",
        "longest files",
        "100000 big.txt",
    ]
    assert all(line in done.stdout for line in [*report, "checked 5 files from 4 workers"])
    events = map(json.loads, (stage / "survey-events.jsonl").read_text().splitlines())
    writes = [e for e in events if e["kind"] == "file.create" and "/results/" in e["path"]]
    assert len({event["guest"] for event in writes}) == 4

    mended = stage / "repair-workspace/src"
    assert "return year % 400 == 0" in (mended / "dates.py").read_text()
    assert "if number > page_count" in (mended / "paging.py").read_text()
    assert "ordered[middle - 1]" in (mended / "stats.py").read_text()


def test_make_demo_builds_quickly_unless_an_optimised_build_is_there(repository, tmp_path):
    def profile(*settings):
        command = ["make", "-n", "-C", repository, f"CARGO_TARGET_DIR={tmp_path}", *settings]
        planned = subprocess.check_output([*command, "demo"], text=True)
        return re.search(r'/(\w+)/cohab" demo ', planned)[1]

    assert (profile(), profile("PROFILE=release")) == ("quick", "release")
    (tmp_path / "release").mkdir()
    (tmp_path / "release/cohab").touch(0o755)
    assert (profile(), profile("PROFILE=quick")) == ("release", "quick")


def test_the_reviewer_finds_wrong_and_missing_results(demo, cohab, source, stage):
    assert demo(source).returncode == 0
    results = stage / "survey-workspace/results"
    shutil.rmtree(results)
    results.mkdir()
    (results / "0.json").write_text('[{"path": "/source/a.rs", "bytes": 6, "lines": 4}]')
    team = stage / "survey.toml"
    team.write_text(team.read_text().replace('message = "/source"', 'message = "/source/deep"'))
    reviewer = cohab.run(team)["reviewer"]
    assert reviewer["status"] == "failed"
    assert "'/source/a.rs' has (bytes, lines) (6, 3), not (6, 4)" in reviewer["stdout"]
    assert "'/source/big.txt' was not measured" in reviewer["stdout"]


def test_the_fixers_follow_the_tests_and_the_judge_is_not_fooled(demo, cohab, stage):
    assert demo().returncode == 0
    workspace = shutil.copytree(stage / "project", stage / "repair-workspace", dirs_exist_ok=True)
    dates = workspace / "src/dates.py"
    right = dates.read_text().replace("400 != 0", "400 == 0")
    dates.write_text(right.replace("month < 1", "month <= 1"))
    (workspace / "src/paging.py").write_text("page = page_count = 1 + 1\n")
    (workspace / "tests/test_stats.py").write_text(
        "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n"
    )
    agents = cohab.run(stage / "repair.toml")
    assert dates.read_text() == right
    assert {name: agent["status"] for name, agent in agents.items()} == {
        "fix-dates": "ok",
        "fix-paging": "failed",
        "fix-stats": "ok",
        "judge": "failed",
    }
    assert "FAIL: test_median_of_an_even_sample" in agents["judge"]["stderr"]


def test_it_needs_no_arguments_and_leaves_the_directory_alone(cohab, tmp_path):
    done = cohab("demo", env={"TMPDIR": str(tmp_path)})
    assert done.returncode == 0 and not list(cohab.workspace.iterdir())
    _, *report = shlex.split(done.stdout.splitlines()[-1])
    assert cohab(*report).returncode == 0


def test_a_missing_directory_and_a_full_one_are_named(demo, stage, tmp_path):
    assert "none is not a directory" in demo(tmp_path / "none").stderr
    stage.mkdir()
    (stage / "notes").touch()
    assert "demo is not empty" in demo().stderr

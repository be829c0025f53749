"""`make demo`, on inputs whose right results are known."""

import json
import subprocess

import pytest


@pytest.fixture
def stage(tmp_path):
    return tmp_path / "demo"


@pytest.fixture
def make(cohab, wasm, repository, stage):
    def make(*args):
        built = ["-o", "build", "-o", "demo-guests", f"COHAB={cohab.binary}", f"WASM={wasm}"]
        command = ["make", "-s", "-C", repository, *built, f"DEMO={stage}", *args]
        return subprocess.run(command, capture_output=True, encoding="utf-8")

    return make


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


def test_the_demo_reports_on_the_directory_and_mends_the_project(make, source, stage):
    done = make("demo", f"DIR={source}")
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


def test_the_reviewer_finds_wrong_and_missing_results(make, cohab, source, stage):
    assert make("demo-stage", f"DIR={source}").returncode == 0
    results = stage / "survey-workspace/results"
    results.mkdir()
    (results / "0.json").write_text('[{"path": "/source/a.rs", "bytes": 6, "lines": 4}]')
    team = stage / "survey.toml"
    team.write_text(team.read_text().replace('message = "/source"', 'message = "/source/deep"'))
    reviewer = cohab.run(team)["reviewer"]
    assert reviewer["status"] == "failed"
    assert "'/source/a.rs' has (bytes, lines) (6, 3), not (6, 4)" in reviewer["stdout"]
    assert "'/source/big.txt' was not measured" in reviewer["stdout"]


def test_the_fixers_follow_the_tests_and_the_judge_is_not_fooled(make, cohab, stage):
    assert make("demo-stage").returncode == 0
    workspace = stage / "repair-workspace"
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


def test_a_missing_directory_is_named(make, tmp_path):
    done = make("demo", f"DIR={tmp_path}/none")
    assert done.returncode != 0 and "none is not a directory" in done.stderr

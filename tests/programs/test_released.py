"""What each release stored still opens, whole."""

import json
import shutil
from pathlib import Path

import pytest

SAMPLES = sorted((Path(__file__).parents[1] / "released/samples").glob("[0-9]*"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "sample")


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def run_batch(cohab, sample, out):
    flags = ["--tasks", sample / "tasks.jsonl", "--out", out, "--json"]
    done = cohab("run", sample / "team.toml", *flags, env={"SAMPLE_KEY": "key"})
    assert done.returncode == 0, done.stderr
    return {result["id"]: result for result in records(out / "results.jsonl")}


def test_a_half_finished_batch_resumes_and_keeps_its_results(cohab, sample):
    stored = (sample / "batch/results.jsonl").read_text()
    results = run_batch(cohab, sample, sample / "batch")
    assert {id: result["score"] for id, result in results.items()} == {"first": 1, 2: 0, "third": 1}
    now = (sample / "batch/results.jsonl").read_text()
    assert now.startswith(stored) and now.count("\n") == 3 > stored.count("\n")


def test_the_team_still_gives_every_field_that_it_gave(cohab, sample, tmp_path):
    results = run_batch(cohab, sample, tmp_path / "anew")
    for old in records(sample / "batch/results.jsonl"):
        new = results[old["id"]]
        assert old.keys() <= new.keys()
        for name, agent in old["agents"].items():
            assert agent.items() <= new["agents"][name].items()
        fields = [
            {(event["kind"], field) for event in records(log) for field in event}
            for log in (sample / "batch" / old["events"], tmp_path / "anew" / new["events"])
        ]
        assert fields[0] <= fields[1]


def test_a_report_holds_every_stored_event(cohab, sample, tmp_path):
    page, logs = tmp_path / "report.html", sorted(sample.glob("batch/events/*"))
    for source, included in (sample / "batch", logs), (logs[0], logs[:1]):
        assert cohab("report", source, "-o", page).returncode == 0
        assert all(log.read_text() in page.read_text() for log in included)


def test_a_half_finished_batch_of_harbor_tasks_resumes(cohab, repository, tmp_path):
    sample = shutil.copytree(repository / "tests/released/samples/harbor-1", tmp_path / "sample")
    [stored] = records(sample / "batch/results.jsonl")
    flags = ["--tasks", sample / "tasks", "--out", sample / "batch", "--diff", "--json"]
    env = {"COHAB_STORE": str(tmp_path / "store"), "COHAB_IMAGE_ALIASES": "base=host"}
    done = cohab("run", sample / "team.toml", *flags, env=env)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["skip_reasons"].keys() == {"third"}
    first, second = records(sample / "batch/results.jsonl")
    assert first == stored and stored.keys() <= second.keys()
    assert (second["id"], second["score"]) == ("second", 1)

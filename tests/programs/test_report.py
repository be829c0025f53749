"""`cohab report` as a command: what it reads, refuses and writes."""

import json
import os
import signal
import subprocess

import pytest

pytest_plugins = ["report_fixtures"]


def test_a_guests_own_events_do_not_push_out_the_hosts(cohab, run_batch, tmp_path):
    out = run_batch([{"script": "echo 1"}] * 2)
    log, page = out / "events/1-0.jsonl", tmp_path / "page.html"
    first, *rest = log.read_text().splitlines(keepends=True)
    noise = json.dumps(json.loads(first) | {"kind": "guest.noise", "data": "x" * (1 << 20)}) + "\n"
    with log.open("w") as file:
        file.writelines([first, *[noise] * 260, *rest])
    for source, exits in [(log, 1), (out, 2)]:
        done = cohab("report", source, "-o", page)
        assert done.returncode == 0, done.stderr
        text = page.read_text()
        assert text.count('"kind":"exit"') == exits
        assert 0 < text.count("guest.noise") < 260 and "-omitted\n" in text
    log.unlink()
    page.unlink()


def test_ctrl_c_stops_a_report_that_is_still_reading(cohab, tmp_path):
    log, page = tmp_path / "endless", tmp_path / "page.html"
    os.mkfifo(log)
    command = [cohab.binary, "report", log, "-o", page]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as report, log.open("w"):
        report.send_signal(signal.SIGINT)
        assert report.wait() == 130 and "interrupted" in report.stderr.read()
    assert not page.exists()


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"kind": "launch"}\n', "line 1: this is not an event"),
        ("\n{broken\n{}\n", "line 2: this is not an event"),
        ('{"version":2,"sandbox":"s","seq":1,"time_us":1,"kind":"x"}\n', "needs a newer cohab"),
        (None, "cannot read"),
    ],
)
def test_a_bad_log_is_named_and_the_old_page_is_kept(cohab, tmp_path, content, complaint):
    log, page = tmp_path / "bad.jsonl", tmp_path / "page.html"
    page.write_text("old")
    if content is not None:
        log.write_text(content)
    done = cohab("report", log, "-o", page)
    assert done.returncode == 125 and complaint in done.stderr and str(log) in done.stderr
    assert page.read_text() == "old"


def test_the_page_never_replaces_its_log(cohab, tmp_path):
    log = tmp_path / "events"
    log.write_text("\n")
    assert cohab("report", log, "-o", log).returncode == 125
    assert log.read_text() == "\n"


@pytest.mark.parametrize("name", ["batch.json", "results.jsonl"])
def test_the_page_never_replaces_a_batchs_records(cohab, run_batch, name):
    out = run_batch([{"script": "echo 1"}])
    before = (out / name).read_text()
    assert cohab("report", out, "-o", out / name).returncode == 125
    assert (out / name).read_text() == before


def test_only_a_few_unreadable_logs_are_named(cohab, run_batch, tmp_path):
    out = run_batch([{"script": "echo 1"}] * 13)
    for log in out.glob("events/*"):
        log.unlink()
    done = cohab("report", out, "-o", tmp_path / "page.html")
    assert done.returncode == 0
    assert done.stderr.count("is missing") == 10 and "3 more logs" in done.stderr


def test_a_comparison_needs_two_batches_of_the_same_tasks(cohab, run_batch, tmp_path):
    first = run_batch([{"id": "a", "script": "echo 1"}], out="first")
    other = run_batch([{"id": "b", "script": "echo 1"}], out="other")
    log, page = first / "events/1-0.jsonl", tmp_path / "page.html"
    for later, earlier, complaint in [
        (log, first, f"--compare needs two batches, and {log} is not"),
        (first, log, f"--compare needs two batches, and {log} is not"),
        (first, first / "results.jsonl", f"both are {first}"),
        (first, other, "no task id has a result in both"),
        (first, first / "events", "it has no results.jsonl"),
        (first, tmp_path / "absent", "cannot read"),
    ]:
        done = cohab("report", later, "--compare", earlier, "-o", page)
        assert done.returncode == 125 and complaint in done.stderr
    assert not page.exists()

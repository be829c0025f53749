"""Fixtures for the report's tests: a page in each browser, and logs and batches to show."""

import json

import pytest
from browser import BROWSERS, launched
from report_helpers import WIDE, settle, shell_team


@pytest.fixture(scope="module", params=BROWSERS)
def tab(request):
    """One page serves a whole module, as Firefox takes a second to open another."""
    with launched(request.param) as browser:
        page, complaints = browser.new_context(viewport=WIDE).new_page(), []
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda r: is_a_report(r.url) or complaints.append(r.url))
        yield page, complaints


def is_a_report(url):
    return url.startswith("file:") and url.partition("#")[0].endswith(".report.html")


@pytest.fixture
def show(cohab, tab, tmp_path):
    """Opens the report on a log or a batch. The page must raise no error and fetch nothing."""
    (page, complaints), reports = tab, []

    def show(source, *flags, address="", window=WIDE):
        reports.append(tmp_path / f"{len(reports)}.report.html")
        done = cohab("report", source, *flags, "-o", reports[-1])
        assert done.returncode == 0, done.stderr
        if page.viewport_size != window:
            page.set_viewport_size(window)
        page.goto(reports[-1].as_uri() + address)
        page.wait_for_selector("h1")
        settle(page)
        return page

    complaints.clear()
    yield show
    assert complaints == []


@pytest.fixture
def run_batch(cohab, tmp_path):
    """Runs each task's `script` as the judge, and returns the output directory."""

    def run(tasks, *flags, out="out", others=None):
        team, task_file, out = tmp_path / "team.toml", tmp_path / "tasks.jsonl", tmp_path / out
        team.write_text("score = 'judge'\n" + shell_team({"judge": "{{script}}", **(others or {})}))
        task_file.write_text("".join(json.dumps(task) + "\n" for task in tasks))
        done = cohab("run", team, "--tasks", task_file, "--out", out, *flags)
        assert done.returncode in (0, 1), done.stderr
        return out

    return run


@pytest.fixture
def write_log(tmp_path):
    """Writes a log of events that are given as (milliseconds, guest, kind, fields)."""

    def write(events):
        log = tmp_path / "written.jsonl"
        with log.open("w") as file:
            for seq, (ms, guest, kind, fields) in enumerate(events, 1):
                time = 1_800_000_000_000_000 + round(ms * 1000)
                common = {"version": 1, "sandbox": "s", "seq": seq, "time_us": time}
                print(json.dumps({**common, "guest": guest, "kind": kind, **fields}), file=file)
        return log

    return write

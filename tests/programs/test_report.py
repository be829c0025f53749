"""`cohab report`, looked at in headless Chromium."""

import json
import os
import signal
import subprocess

import pytest
from browser import chromium
from scripted_model import call, say

MARKUP = '</script><img src=x onerror="document.title=1"><!--'


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(cohab, browser, tmp_path):
    """Opens the report on a log or a batch. The page must raise no error and fetch nothing."""
    page, complaints = browser.new_page(viewport={"width": 1400, "height": 900}), []
    report = tmp_path / "report.html"
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda r: r.url.startswith(report.as_uri()) or complaints.append(r.url))

    def show(source):
        done = cohab("report", source, "-o", report)
        assert done.returncode == 0, done.stderr
        page.goto(report.as_uri())
        page.wait_for_selector("h1")
        return page

    yield show
    page.close()
    assert complaints == []


def lanes(page):
    page.wait_for_selector(".lane")
    return [
        (int(lane.get_attribute("data-depth")), lane.locator(".name").inner_text())
        for lane in page.locator(".lane").all()
    ]


def rows(page, table):
    return [row.split("\t") for row in page.locator(f"#{table} tbody tr").all_inner_texts()]


def probe_team(wasm, entries, sandbox=""):
    agent, process = wasm / "test_probe.wasm", wasm / "test_probe_process.wasm"
    team = (
        f"[sandbox]\nprograms = {{ probe = '{agent}', probe-process = '{process}' }}\n{sandbox}\n"
    )
    for name, script in entries.items():
        team += f"[agents.{name}]\nprogram = '{agent}'\nmessage = {json.dumps(script)}\n"
    return team


def shell_team(scripts):
    return "".join(
        f"[agents.{name}]\nprogram = 'sh'\nargs = {json.dumps(['-c', script])}\n"
        for name, script in scripts.items()
    )


@pytest.fixture
def run_batch(cohab, tmp_path):
    """Runs each task's `script` as the judge, and returns the output directory."""

    def run(tasks):
        team, task_file, out = tmp_path / "team.toml", tmp_path / "tasks.jsonl", tmp_path / "out"
        team.write_text("score = 'judge'\n" + shell_team({"judge": "{{script}}"}))
        task_file.write_text("".join(json.dumps(task) + "\n" for task in tasks))
        assert cohab("run", team, "--tasks", task_file, "--out", out).returncode in (0, 1)
        return out

    return run


def test_lanes_nest_under_their_launchers_and_fold(cohab, wasm, show):
    cohab.run(probe_team(wasm, {"lead": "agent name:worker {status name:job {exit 3}}"}))
    page = show(cohab.event_log)
    assert lanes(page) == [(0, "(owner)"), (0, "lead"), (1, "worker#1"), (2, "job#2")]
    assert page.locator(".lanes line").count() == 2

    page.get_by_role("button", name="job#2").first.click()
    assert "exit_code\n3" in page.inner_text("#details")
    page.locator("button.fold").first.click()
    assert lanes(page) == [(0, "(owner)"), (0, "lead")]


def test_only_writes_at_overlapping_times_are_marked(cohab, wasm, show):
    first = "write /both a; write /passed a; meet /1 2; meet /2 2; process {write /both a}"
    second = "meet /1 2; write /both b; write /passed b; meet /2 2"
    cohab.run(probe_team(wasm, {"a": first, "b": second}))
    page = show(cohab.event_log)
    files = {path: (writers, mark) for path, writers, _, mark in rows(page, "files")}
    assert files["/both"] == ("a, b", "overlap")
    assert files["/passed"] == ("a, b", "")

    page.locator("#files tbody tr").first.click()
    assert "probe-process#1: write /both" in page.inner_text("#details")
    assert page.locator(".track .overlap.chosen").count() == 1


def test_work_on_a_draft_counts_for_the_file_that_it_replaces(cohab, show):
    scripts = {
        "a": "echo a > draft; touch begun; until [ -e edited ]; do sleep 0.01; done; mv draft f",
        "b": "until [ -e begun ]; do sleep 0.01; done; echo b > f; touch edited",
    }
    cohab.run(shell_team(scripts))
    files = {path: (who, mark) for path, who, _, mark in rows(show(cohab.event_log), "files")}
    assert files == {"/f": ("a, b", "overlap"), "/begun": ("a", ""), "/edited": ("b", "")}


def test_a_fork_has_its_own_lanes_and_files(cohab, show):
    cohab.run(shell_team({"solver": "echo > f", "judge": "echo > f"}) + "fork = true\n")
    page = show(cohab.event_log)
    assert sorted(lanes(page)) == [(0, "(owner)"), (0, "judge (fork)"), (0, "solver")]
    assert sorted(row[:2] for row in rows(page, "files")) == [
        ["/f", "judge (fork)"],
        ["/f", "solver"],
    ]


def test_guests_that_were_cut_short_are_counted(cohab, show):
    cohab.run("sandbox.limits.timeout = '100ms'\n" + shell_team({"slow": "sleep 1000"}))
    assert "1\ntimed out" in show(cohab.event_log).inner_text(".figures")


def test_the_axis_tells_times_apart_at_any_zoom(show, tmp_path):
    log, event = tmp_path / "long.jsonl", {"version": 1, "sandbox": "s", "kind": "reset"}
    events = [{**event, "guest": None, "seq": n, "time_us": n * 3600 * 10**6} for n in (1, 2)]
    log.write_text("".join(json.dumps(event) + "\n" for event in events))
    page = show(log)
    page.get_by_role("button", name="Zoom in").click(click_count=16)
    ticks = page.locator(".axis span").all_inner_texts()
    assert len(set(ticks)) == len(ticks) > 2 and any("1800.0" in tick for tick in ticks)


def test_waits_for_the_gate_name_the_holder(cohab, wasm, show):
    gate = "network = { allow = ['api.example.com'], gate = 'per-agent' }"
    cohab.run(probe_team(wasm, {"a": "sleep 200", "b": "sleep 200"}, gate))
    page = show(cohab.event_log)
    page.locator(".track .wait").last.dispatch_event("click")
    assert "wait for the turn, held by" in page.inner_text("#details")


def test_model_calls_tool_calls_and_network_decisions_show(cohab, model, ask_llm, show):
    model.script = [call(("bash", {"command": "curl -s http://denied.example/"})), say("done")]
    assert ask_llm().returncode == 0
    page = show(cohab.event_log)
    assert "2\nmodel calls" in page.inner_text(".figures")
    page.locator(".track .tool").dispatch_event("click")
    assert "tool\nbash" in page.inner_text("#details")
    page.locator(".track .model").first.dispatch_event("click")
    assert "prompt_tokens" in page.inner_text("#details")
    page.locator("#network input").fill("denied")
    [(_, guest, _, destination, decision)] = rows(page, "network")
    assert guest.startswith("curl") and "denied.example" in destination and decision == "denied"


def test_a_guests_text_stays_text(cohab, wasm, show):
    name = "<img>\u202e\x1b"
    data = json.dumps({"model": MARKUP, "duration_ms": 1e300, "prompt_tokens": {"valueOf": 1}})
    cohab.run(probe_team(wasm, {"a": f"write /{name} x; emit model_call {{{data}}}"}))
    page = show(cohab.event_log)
    assert rows(page, "files")[0][0] == "/<img>\\u{202e}\\u{1b}"
    page.locator(".track .model").dispatch_event("click")
    assert MARKUP in page.inner_text("#details")
    assert page.locator("img").count() == 0


def test_a_log_renders_wherever_it_was_cut_off(cohab, wasm, show, tmp_path):
    cohab.run(probe_team(wasm, {"lead": "agent {write /é x}"}))
    whole, cut = cohab.event_log.read_bytes(), tmp_path / "cut.jsonl"
    assert show(cohab.event_log).locator(".notice").count() == 0
    for length in (whole.index("é".encode()) + 1, whole.index(b"\n") + 1, len(whole) - 5):
        cut.write_bytes(whole[:length])
        page = show(cut)
        assert "cut off" in page.inner_text(".notice") and (0, "lead") in lanes(page)
    cut.write_bytes(b"")
    assert "no events" in show(cut).inner_text("main")


def test_a_log_as_an_editor_saved_it_gives_the_same_page(cohab, wasm, show):
    cohab.run(probe_team(wasm, {"lead": "write /f x"}))
    before = show(cohab.event_log).inner_text("main")
    text = cohab.event_log.read_bytes()
    cohab.event_log.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n"))
    assert show(cohab.event_log).inner_text("main") == before


def test_a_batch_sorts_filters_and_opens_each_rollout(cohab, wasm, show, tmp_path):
    team, tasks = tmp_path / "team.toml", tmp_path / "tasks.jsonl"
    team.write_text("score = 'judge'\n" + probe_team(wasm, {"judge": "{{script}}"}))
    scripts = {MARKUP: "echo 0.25", 2**60 + 1: "echo 10", "nine": "echo 9", "broken": "fail no"}
    tasks.write_text("".join(json.dumps({"id": i, "script": s}) + "\n" for i, s in scripts.items()))
    assert cohab("run", team, "--tasks", tasks, "--out", tmp_path / "out").returncode == 1

    page = show(tmp_path / "out")
    assert "ok (75.0%)" in page.inner_text(".figures") and "6.4167" in page.inner_text(".figures")
    for expected in ([MARKUP, "nine", str(2**60 + 1)], [str(2**60 + 1), "nine", MARKUP]):
        page.get_by_role("button", name="Score").click()
        assert [row[0] for row in rows(page, "table")] == [*expected, "broken"]

    page.locator("#table input").fill("failed")
    page.locator("#table tbody tr").click()
    assert (0, "judge") in lanes(page) and "fail no" in page.inner_text(".cards")
    page.go_back()
    page.wait_for_selector("#table")
    assert [(row[0], row[-1]) for row in rows(page, "table")] == [("broken", "judge: no")]


def test_the_table_gives_the_cause_of_each_failure(run_batch, show):
    scripts = ["echo 1", f"printf 'first\\n%s\\n' '{MARKUP}' >&2; exit 3", "echo high"]
    page = show(run_batch({"script": script} for script in scripts))
    assert [row[-1] for row in rows(page, "table")] == [
        "",
        f"judge: exit code 3: {MARKUP}",
        'judge ended with "high", not a number',
    ]


def test_a_tasks_numbers_are_shown_as_written(run_batch, show):
    page = show(run_batch([{"script": "echo 1", "answer": 2**60 + 1, "all": [3**50]}]))
    assert f"answer\n{2**60 + 1}\nall\n[{3**50}]" in page.inner_text(".cards")


def test_a_rollout_opens_at_its_top_and_the_table_keeps_its_place(run_batch, show):
    page = show(run_batch([{"script": "seq 50; seq 50 >&2", "long": "x\n" * 50}] * 40))
    page.set_viewport_size({"width": 600, "height": 400})
    row = page.locator("#table tbody tr").last
    row.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    row.click()
    page.wait_for_selector(".cards")
    assert page.evaluate("scrollY") == 0 < place
    page.get_by_text("All rollouts").click()
    page.wait_for_selector("#table")
    assert page.evaluate("scrollY") == place


def test_an_unfinished_batch_says_so(run_batch, show):
    out = run_batch([{"script": "echo 1"}] * 3)
    assert show(out).locator(".notice").count() == 0
    results = out / "results.jsonl"
    results.write_bytes(results.read_bytes()[:-20])
    assert "2 of 3 rollouts are recorded" in show(out).inner_text(".notice")


def test_infrastructure_errors_are_listed_and_count_in_nothing(run_batch, show):
    out = run_batch([{"script": "echo 1"}] * 2)
    kept, lost = map(json.loads, (out / "results.jsonl").read_text().splitlines())
    lost |= {"status": "infrastructure", "error": "the disk is full", "agents": {}, "score": None}
    (out / "results.jsonl").write_text(json.dumps(kept) + "\n")
    (out / "infrastructure-errors.jsonl").write_text(json.dumps(lost) + "\n")
    page = show(out)
    unfinished, faults = page.locator(".notice").all_inner_texts()
    assert "1 of 2 rollouts are recorded" in unfinished and "host failed in 1" in faults
    assert "ok (100.0%)" in page.inner_text("body")
    causes = sorted((row[2], row[-1].strip()) for row in rows(page, "table"))
    assert causes == [("infrastructure", "the disk is full"), ("ok", "")]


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


def test_one_damaged_log_leaves_the_rest_of_a_batch(cohab, run_batch, show, tmp_path):
    out = run_batch([{"script": "echo 1"}] * 2)
    log = out / json.loads((out / "results.jsonl").read_text().splitlines()[0])["events"]
    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join([*lines[:-1], "\0\0\0\n", lines[-1]]))
    done = cohab("report", out, "-o", tmp_path / "page.html")
    assert f"{log}, line {len(lines)}: this is not an event" in done.stderr
    page, notices = show(out), []
    for row in range(2):
        page.locator("#table tbody tr").nth(row).click()
        page.wait_for_selector(".cards")
        notices.append(page.locator(".notice:visible").count())
        page.get_by_text("All rollouts").click()
    assert sorted(notices) == [0, 1]


def test_ctrl_c_stops_a_report_that_is_still_reading(cohab, tmp_path):
    log, page = tmp_path / "endless", tmp_path / "page.html"
    os.mkfifo(log)
    command = [cohab.binary, "report", log, "-o", page]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as report, log.open("w"):
        report.send_signal(signal.SIGINT)
        assert report.wait() == 130 and "interrupted" in report.stderr.read()
    assert not page.exists()


def test_the_results_file_stands_for_its_batch(run_batch, show):
    out = run_batch([{"script": "echo 1"}] * 2)
    assert show(out / "results.jsonl").inner_text("main") == show(out).inner_text("main")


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


def test_a_rollouts_diff_is_shown_as_text(cohab, tmp_path, show):
    team, out = tmp_path / "team.toml", tmp_path / "out"
    (tmp_path / "start").mkdir()
    (tmp_path / "start/page").write_text("old\n")
    team.write_text("sandbox.files = 'start'\n" + shell_team({"a": f"echo '{MARKUP}' > page"}))
    assert cohab("run", team, "--out", out, "--diff").returncode == 0
    page = show(out)
    page.wait_for_selector(".diff")
    assert page.locator(".diff .ok").last.text_content() == f"+{MARKUP}\n"
    assert page.locator(".diff .bad").last.text_content() == "-old\n"


def test_harbor_tasks_show_their_verifier_and_those_that_were_skipped(repository, show):
    page = show(repository / "tests/released/samples/harbor-1/batch")
    assert lanes(page) == [(0, "(owner)"), (0, "solver"), (0, "verifier")]
    assert page.locator(".card h3").all_inner_texts()[2:5] == ["solver", "Verifier", "Changes"]
    page.get_by_role("link", name="All rollouts").click()
    assert "1 of 2 rollouts are recorded" in page.inner_text(".notice")
    assert page.inner_text("dl") == "third\n`gpus` is not supported"

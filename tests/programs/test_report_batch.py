"""The report on a batch, and on two of them, in each browser."""

import json

from report_helpers import MARKUP, NARROW, go, lanes, probe_team, rows, shell_team

pytest_plugins = ["report_fixtures"]

MIXED = [
    {"id": "pass-0", "level": "easy", "script": "echo 1"},
    {"id": "pass-10", "level": "easy", "script": "echo 1"},
    {"id": "half", "level": "very hard", "script": "echo 0.5", "meta": {"size": 30}},
    {"id": "zero", "level": "easy", "script": "echo 0", "meta": {"size": 4}},
    {"id": "offline", "level": "very hard", "script": "curl -s http://denied.example/; echo 0"},
    {"id": "broke-1", "level": "very hard", "script": "echo got 17 >&2; exit 3"},
    {"id": "broke-2", "level": "very hard", "script": "echo got 250 >&2; exit 3", "status": "new"},
]


def tallies(page, card):
    script = "all => all.map(({children: [label, n]}) => [label.textContent, +n.textContent])"
    return dict(page.eval_on_selector_all(f"#{card} .tally", script))


def filtered(page, text):
    page.fill("#table input", text)
    return rows(page, "table", "Task")


def assert_each_count_leads_to_its_rows(page):
    script = "all => all.map(link => [link.hash, +link.querySelector('b').textContent])"
    counts = page.eval_on_selector_all(".tally, .figures a", script)
    assert len(counts) > 5
    for address, count in dict(counts).items():
        go(page, address)
        assert page.inner_text(".count").startswith(f"{count} of "), address


def test_the_summary_explains_the_score(run_batch, show):
    page = show(run_batch(MIXED))
    assert "2\nok, but scored 0" in page.inner_text(".figures")
    assert tallies(page, "scores") == {"1": 2, "0.5": 1, "0": 2, "no score": 2}
    causes = {"judge: exit code 3: got …": 2, "scored 0, with no error": 2}
    assert tallies(page, "causes") == causes
    assert tallies(page, "marks")["network denial"] == 1
    assert tallies(page, "by-field") == {"very hard": 4, "easy": 3}
    assert "mean 0.6667" in page.inner_text("#by-field")
    assert_each_count_leads_to_its_rows(page)


def test_many_scores_are_counted_in_ranges(run_batch, show):
    page = show(run_batch({"script": f"echo {n / 20}"} for n in range(21)))
    ranges = tallies(page, "scores")
    assert (ranges["0 to under 0.1"], ranges["0.3 to under 0.4"], ranges["0.9 to 1"]) == (2, 2, 3)
    assert sum(ranges.values()) == 21
    assert_each_count_leads_to_its_rows(page)


def test_rollouts_with_overlapping_writes_are_marked(run_batch, show):
    def after(flag):
        return f"until [ -e {flag} ]; do sleep 0.01; done"

    other = f"{after('begun')}; echo > f; touch edited"
    crossing = f"echo > f; touch begun; {after('edited')}; echo > f; echo 1"
    tasks = [{"script": crossing}, {"script": "echo > f; touch begun; echo 1"}]
    page = show(run_batch(tasks, others={"other": other}))
    assert rows(page, "table", "Task", "Marks") == [("1", "overlap"), ("2", "")]
    assert filtered(page, "overlap") == ["1"]


def test_filters_name_scores_marks_and_task_fields(run_batch, show):
    page = show(run_batch(MIXED))
    for text, expected in {
        "ok 0": ["zero", "offline"],
        "score > 0 score<1": ["half"],
        "score=none": ["broke-1", "broke-2"],
        "denied": ["offline"],
        "score=0 -denied": ["zero"],
        'level="very hard" status!=failed': ["half", "offline"],
        "meta.size>=10": ["half"],
        "script:CURL": ["offline"],
        "task.status=new": ["broke-2"],
        "cause:250": ["broke-2"],
        "PASS score<": ["pass-0", "pass-10"],
        "http://nowhere": [],
    }.items():
        assert filtered(page, text) == expected, text
    for text, complaint in ("levle=easy", "Nothing is named levle"), ("score>x", "needs a number"):
        assert filtered(page, text) == [] and complaint in page.inner_text(".count")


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
        assert rows(page, "table", "Task") == [*expected, "broken"]

    page.locator("#table input").fill("failed")
    page.locator("#table tbody tr").click()
    assert (0, "judge") in lanes(page) and "fail no" in page.inner_text(".cards")
    page.evaluate("history.back()")
    assert rows(page, "table", "Task", "Cause") == [("broken", "judge: no")]


def test_a_reload_keeps_the_filter_and_the_order(run_batch, show):
    page = show(run_batch(MIXED))
    page.fill("#table input", 'level="very hard" score>=0')
    page.get_by_role("button", name="Score").click()
    page.reload()
    assert rows(page, "table", "Task") == ["offline", "half"]
    assert page.input_value("#table input") == 'level="very hard" score>=0'


def test_a_rollout_has_an_address_and_a_title_of_its_own(run_batch, show):
    odd = "a/b &c=#é%"
    out = run_batch([{"id": name, "script": "echo 1"} for name in ("plain", odd)], "--repeat", 2)
    page = show(out, address="#task=plain&repeat=1")
    assert page.title() == "plain, repeat 1 · out · cohab"
    page.click("text=All rollouts")
    page.click("#table tbody a >> nth=2")
    page.wait_for_selector("h2")
    page.reload()
    assert page.inner_text("h2").startswith(f"Task {odd}, repeat 0: ok, scored 1")
    for address, complaint in [
        ("#task=absent", 'no rollout of a task with the id "absent"'),
        ("#task=plain&repeat=2", 'no repeat 2 of a task with the id "plain"'),
        ("#3", "Nothing in this report has the address #3"),
        ("#compare", "Nothing in this report"),
        ("#all&batch=earlier", "Nothing in this report"),
    ]:
        go(page, address)
        assert complaint in page.inner_text(".notice")


def test_a_row_opens_in_a_new_tab_and_its_text_can_be_selected(run_batch, show):
    page = show(run_batch(MIXED))
    row = page.locator("#table tbody tr").last
    for part in row.locator("a"), row.locator("td").nth(3):
        with page.context.expect_page() as opened:
            part.click(modifiers=["Control"])
        opened.value.wait_for_selector("h2:has-text('Task broke-2')")
        opened.value.close()
        page.bring_to_front()

    # A click on a row waits to see whether it is the first of two.
    outcome = """new Promise(done => setTimeout(done, 400))
        .then(() => [getSelection().toString().trim(), location.hash])"""
    box = row.locator("td span").first.bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 8)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"], box["y"] + 8, steps=3)
    page.mouse.up()
    assert page.evaluate(outcome) == ["failed", ""]
    # Playwright's double click reaches Firefox as two single ones.
    if page.context.browser.browser_type.name == "chromium":
        page.evaluate("getSelection().empty()")
        page.mouse.dblclick(box["x"] + 9, box["y"] + 8)
        assert page.evaluate(outcome) == ["failed", ""]


def test_a_narrow_window_breaks_no_figure_and_is_not_widened(run_batch, show):
    long = {"id": "x" * 300, "script": f"echo {'y' * 200} >&2; exit 1", "z" * 200: 1}
    page = show(run_batch([*MIXED, long]), window=NARROW)
    lines = """cells => cells.map(cell => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return Math.round(range.getBoundingClientRect().height / 20);
    })"""
    assert max(page.eval_on_selector_all("td:is(:nth-child(2), :nth-child(4))", lines)) == 1
    fits = """[...document.querySelectorAll('html, .grid, .padded')]
        .every(box => box.scrollWidth <= box.clientWidth)"""
    assert page.evaluate(fits)
    go(page, f"#task={long['id']}")
    assert lanes(page) and page.evaluate(fits)


def test_the_table_gives_the_cause_of_each_failure(run_batch, show):
    scripts = ["echo 1", f"printf 'first\\n%s\\n' '{MARKUP}' >&2; exit 3", "echo high"]
    page = show(run_batch({"script": script} for script in scripts))
    assert rows(page, "table", "Cause") == [
        "",
        f"judge: exit code 3: {MARKUP}",
        'judge ended with "high", not a number',
    ]


def test_an_agents_long_output_gets_the_whole_width(run_batch, show):
    page = show(run_batch([{"script": "printf 'Traceback\\n  line 1\\n' >&2; echo 0"}]))
    judge = page.locator(".cards > *", has=page.locator("h3", has_text="judge"))
    assert judge.bounding_box()["width"] == page.locator(".cards").first.bounding_box()["width"]


def test_a_tasks_numbers_are_shown_as_written(run_batch, show):
    page = show(run_batch([{"script": "echo 1", "answer": 2**60 + 1, "all": [3**50]}]))
    assert f"answer\n{2**60 + 1}\nall\n[{3**50}]" in page.inner_text(".cards")


def test_a_rollout_opens_at_its_top_and_the_table_keeps_its_place(run_batch, show):
    page = show(
        run_batch([{"script": "seq 50; seq 50 >&2", "long": "x\n" * 50}] * 40), window=NARROW
    )
    row = page.locator("#table tbody tr").last
    row.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    row.click()
    page.wait_for_selector("h2")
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
    causes = sorted(rows(page, "table", "Status", "Cause"))
    assert causes == [("infrastructure", "the disk is full"), ("ok", "")]


def test_each_damaged_log_is_marked_and_explained(cohab, run_batch, show, tmp_path):
    out = run_batch([{"script": "echo 1"}] * 8)
    logs = [out / f"events/{n}-0.jsonl" for n in range(1, 9)]
    first, last = logs[0].read_text().splitlines(keepends=True)
    damages = {
        "is empty": "",
        "was cut off in its first line": first[:30],
        "was cut off in line 2": first + last[:30],
        "was cut off before all of its guests had ended": first,
        "is unreadable from line 2 on: this is not an event": f"{first}\0\0\0\n{last}",
    }
    for log, text in zip(logs, damages.values(), strict=False):
        log.write_text(text)
    logs[5].unlink()
    logs[6].unlink()
    logs[6].mkdir()
    done = cohab("report", out, "-o", tmp_path / "page.html")
    assert str(logs[7]) not in done.stderr

    page = show(out)
    assert rows(page, "table", "Marks") == ["damaged"] * 7 + [""]
    for n, complaint in enumerate([*damages, "is missing", "cannot be read"], 1):
        assert f"{logs[n - 1]} {complaint}" in done.stderr
        go(page, f"#task={n}")
        assert page.inner_text(".notice").startswith(
            f"The event log events/{n}-0.jsonl {complaint}"
        )
        assert page.locator(".timeline").count() == (n in (3, 4, 5))


def test_a_failed_rollout_with_nothing_to_log_is_not_marked_as_damaged(run_batch, show):
    out = run_batch([{"script": "exit 1"}])
    (out / "events/1-0.jsonl").write_text("")
    page = show(out)
    assert "no guest started" in page.inner_text(".notice") and page.locator(".badge").count() == 0


def test_a_log_outside_the_batch_is_not_read(run_batch, show):
    out = run_batch([{"script": "echo 1"}])
    results = out / "results.jsonl"
    results.write_text(results.read_text().replace('"events/', '"../out/events/'))
    page = show(out)
    assert "outside the batch's directory" in page.inner_text(".notice")
    assert page.locator(".timeline").count() == 0


def test_repeats_that_lose_their_scores_do_not_raise_the_compared_mean(run_batch, show):
    tasks = [{"id": "strong", "script": "echo 1"}, {"id": "weak", "script": "echo 0"}]
    earlier, later = (run_batch(tasks, "--repeat", 4, out=out) for out in "ab")
    results = [json.loads(line) for line in (later / "results.jsonl").read_text().splitlines()]
    for result in results:
        if result["id"] == "weak" and result["repeat"] > 0:
            result["score"] = None
    (later / "results.jsonl").write_text("".join(json.dumps(it) + "\n" for it in results))
    assert "0.5000 → 0.5000" in show(later, "--compare", earlier).inner_text(".figures")


def test_two_batches_are_compared_task_by_task(run_batch, show):
    scripts = {
        "steady": ("echo 1", "echo 1"),
        "slipped": ("echo 1", "echo 0.75"),
        "fell": ("echo 1", "echo 0"),
        "broke": ("echo 0", "exit 3"),
        "rose": ("echo 0", "echo 0.5"),
        "dropped": ("echo 1", None),
        "added": (None, "echo 1"),
    }
    earlier = [{"id": name, "script": script} for name, (script, _) in scripts.items() if script]
    later = [{"script": script, "id": name} for name, (_, script) in scripts.items() if script]
    earlier, later = (
        run_batch(earlier, out="a/out"),
        run_batch(later[::-1], "--repeat", 2, out="b/out"),
    )
    page = show(later, "--compare", earlier)
    assert page.inner_text("h1") == "a/out → b/out"
    assert rows(page, "table", "Task", "Change", "Before", "After", "Difference") == [
        ("fell", "worse edited", "1", "0", "-1"),
        ("slipped", "worse edited", "1", "0.75", "-0.25"),
        ("broke", "worse edited", "0", "0 of 2 ok", ""),
        ("rose", "better edited", "0", "0.5", "+0.5"),
        ("steady", "same", "1", "1", "0"),
        ("added", "unpaired", "not run", "1", ""),
        ("dropped", "unpaired", "1", "not run", ""),
    ]
    # Without `broke` on both sides, or its crash would raise the mean.
    assert "0.7500 → 0.5625\nmean score of 4 tasks scored in both" in page.inner_text(".figures")
    assert "different fields to 4 of the tasks" in page.inner_text(".notice")

    assert filtered(page, "worse before=1 after=0") == ["fell"]
    page.click("#table tbody a >> nth=1")
    assert "scored 1" in page.inner_text("h2") and (0, "judge") in lanes(page)
    page.click(".siblings >> nth=1 >> a >> nth=0")
    page.wait_for_selector("h2:has-text('scored 0')")
    page.click("text=All tasks")
    assert rows(page, "table", "Task") == ["fell"]
    page.click(".tabs >> text=a/out")
    page.wait_for_selector("#scores")
    assert tallies(page, "scores") == {"1": 4, "0": 2}


def test_huge_tasks_keep_their_short_fields_for_filters(run_batch, show):
    out = run_batch([{"script": "echo 1"}] * 3)
    # The room is shared out by the size of the file, so padding stands for more tasks.
    tasks = [{"text": "é" * 5000 + "end", "level": level} for level in ("easy", "hard", "easy")]
    lines = [json.dumps(task, ensure_ascii=False) for task in tasks] + [" " * (40 << 20)]
    (out / "batch-tasks.jsonl").write_text("\n".join(lines))
    page = show(out)
    assert "only the start of their longest fields" in page.inner_text(".notice")
    assert filtered(page, "level=hard text:éé") == ["2"] and filtered(page, "text:end") == []


def test_the_results_file_stands_for_its_batch(run_batch, show):
    out = run_batch([{"script": "echo 1"}] * 2)
    assert show(out / "results.jsonl").inner_text("main") == show(out).inner_text("main")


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

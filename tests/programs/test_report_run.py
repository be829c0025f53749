"""The report on one event log, in each browser."""

import itertools
import json

import pytest
from report_helpers import (
    MARKUP,
    NARROW,
    lanes,
    launch,
    leave,
    probe_team,
    rows,
    settle,
    shell_team,
)
from scripted_model import call, say

pytest_plugins = ["report_fixtures"]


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
    files = rows(page, "files", "Path", "Written by", "Overlap")
    assert files[0] == ("/both", "a, b", "overlap") and ("/passed", "a, b", "") in files

    page.locator("#files tbody tr").first.click()
    assert "probe-process#1: write /both" in page.inner_text("#details")
    assert page.locator(".track .overlap.chosen").count() == 1


def test_an_overlap_shows_each_agents_span(show, write_log):
    names, path = ["a", "b", "later"], {"path": "/f"}
    events = [launch(0, name, role="agent") for name in names]
    for ms, guest, kind in [
        (10, "a", "open"),
        (30, "b", "open"),
        (40, "a", "close"),
        (60, "b", "close"),
        (80, "later", "delete"),
    ]:
        events.append((ms, guest, f"file.{kind}", path))
    page = show(write_log([*events, *(leave(100, name) for name in names)]))
    for opener in ["#files button.plain", ".track .overlap"]:
        page.locator(opener).first.click()
        spans = page.locator("#details .span").all_text_contents()
        assert spans == ["a 10 ms to 40 ms", "b 30 ms to 60 ms", "later at 80 ms"]
        assert page.locator("#details .span .bad").count() == 2
        a, b, _ = (period.bounding_box() for period in page.locator(".track .period").all())
        assert a["x"] < b["x"] < a["x"] + a["width"] < b["x"] + b["width"]


def test_work_on_a_draft_counts_for_the_file_that_it_replaces(cohab, show):
    scripts = {
        "a": "echo a > draft; touch begun; until [ -e edited ]; do sleep 0.01; done; mv draft f",
        "b": "until [ -e begun ]; do sleep 0.01; done; echo b > f; touch edited",
    }
    cohab.run(shell_team(scripts))
    files = rows(show(cohab.event_log), "files", "Path", "Written by", "Overlap")
    assert files == [("/f", "a, b", "overlap"), ("/begun", "a", ""), ("/edited", "b", "")]


def test_a_long_span_overlaps_all_within_it_and_anothers_draft_stays_apart(show, write_log):
    changes = [
        *((name, "file.mode", {"path": "/f"}) for name in "abca"),
        ("a", "file.create", {"path": "/draft", "type": "file"}),
        ("b", "file.rename", {"from": "/draft", "to": "/final"}),
        ("c", "file.create", {"path": "/directory", "type": "directory"}),
        ("c", "file.future", {"path": 7}),
    ]
    page = show(write_log((ms, *change) for ms, change in enumerate(changes)))
    files = rows(page, "files", "Path", "Written by", "Overlap")
    assert files == [("/f", "a, b, c", "overlap"), ("/draft", "a", ""), ("/final", "b", "")]
    page.click("#files button.plain >> nth=0")
    assert page.locator("#details .span .bad").count() == 3


def test_lost_events_are_not_taken_for_a_cut(show, write_log):
    page = show(write_log([launch(0, "sh"), (1, None, "lost", {"count": 2000})]))
    [notice] = page.locator(".notice").all_inner_texts()
    assert notice.startswith("2,000 events were lost")


def test_a_fork_has_its_own_lanes_and_files(cohab, show):
    cohab.run(shell_team({"solver": "echo > f", "judge": "echo > f"}) + "fork = true\n")
    page = show(cohab.event_log)
    assert sorted(lanes(page)) == [(0, "(owner)"), (0, "judge (fork)"), (0, "solver")]
    files = rows(page, "files", "Path", "Written by")
    assert sorted(files) == [("/f", "judge (fork)"), ("/f", "solver")]


def test_guests_that_were_cut_short_are_counted(cohab, show):
    cohab.run("sandbox.limits.timeout = '100ms'\n" + shell_team({"slow": "sleep 1000"}))
    assert "1\ntimed out" in show(cohab.event_log).inner_text(".figures")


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
    assert "no transcripts. Run with --log-content" in page.inner_text("#details")

    page.locator("#network input").fill("denied")
    [(agent, guest, rule)] = rows(page, "network", "Agent", "Guest", "Rule that would allow it")
    assert agent.startswith("llm") and guest.startswith("curl#") and "denied.example" in rule
    page.locator("#network button.plain").press("Enter")
    assert f"rule that would allow it\n{rule}" in page.inner_text("#details")


def test_arguments_tell_commands_apart(show, write_log):
    first = launch(1, "python3#1", "sh", args=["-m", "pytest"])
    second = launch(2, "python3#2", "sh", args=["-c", "print('a b')", MARKUP])
    ends = [leave(3, guest) for guest in ("python3#1", "python3#2", "sh")]
    page = show(write_log([launch(0, "sh", args=[]), first, second, *ends]))
    typed = ["-m pytest", f"-c 'print('\\''a b'\\'')' '{MARKUP}'"]
    assert page.locator(".label .args").all_text_contents() == typed
    page.locator("#guests input").fill("pytest")
    page.locator("#guests button.plain").click()
    assert "command\npython3 -m pytest" in page.inner_text("#details")
    assert "--log-content" not in page.inner_text("main")

    page = show(write_log([launch(0, "sh"), leave(1, "sh")]))
    assert "no arguments. Run with --log-content" in page.inner_text("main")


def test_a_transcript_is_shown_whole_and_with_each_call(show, write_log):
    def item(ms, role, text, **more):
        return ms, "llm", "guest.transcript", {"data": {"role": role, "text": text, **more}}

    def called(ms, kind, name):
        return ms, "llm", f"guest.{kind}_call", {"data": {kind: name, "ok": True, "duration_ms": 8}}

    calls = [{"id": name, "name": name, "arguments": f"{name}'s input"} for name in ("x", "y")]
    events = [
        launch(0, "llm", role="agent"),
        item(1, "system", "Be brief."),
        item(1, "user", MARKUP),
        called(10, "model", "m"),
        item(10, "assistant", "Looking.", tool_calls=calls),
        called(20, "tool", "x"),
        item(20, "tool", "x's output", call_id="x", ok=True),
        called(30, "tool", "y"),
        item(30, "tool", "y's output", call_id="y", ok=False),
        called(40, "model", "m"),
        (40, "llm", "guest.transcript", {"data": None, "omitted_bytes": 70000}),
        item(41, {"toString": 1}, [1], tool_calls=[None, 7]),
        leave(50, "llm"),
    ]
    page = show(write_log(events))
    page.wait_for_selector(".transcript .item")
    items = page.locator(".transcript .item").all_text_contents()
    assert len(items) == 7 and items[1] == f"user at 1 ms{MARKUP}"
    assert items[4] == "tool: y failed at 30 msy's output"
    for mark, shown in [
        (".model >> nth=0", ["Looking.", "x x's input", "y y's input"]),
        (".tool >> nth=1", ["y y's input", "y's output"]),
    ]:
        page.click(f".track {mark}")
        assert page.locator("#details pre").all_text_contents() == shown
    page.click(".track .model >> nth=1")
    assert "70,000 bytes were too many" in page.inner_text("#details")


def test_messages_their_effects_and_http_requests_show(show, write_log):
    request = {"method": "GET", "destination": "https://a.example", "duration_us": 5000}
    events = [
        launch(0, "lead", role="agent"),
        (1, None, "message", {"id": 4, "to": "lead", "bytes": 5, "text": "fetch"}),
        (2, "lead", "message.start", {"id": 4}),
        launch(3, "curl#1", "lead", cause=4),
        (10, "curl#1", "http", {**request, "status": 200, "error": None}),
        (20, "curl#1", "http", {**request, "status": None, "error": "reset"}),
        leave(21, "curl#1"),
        (22, "lead", "reply", {"id": 4, "status": "ok", "bytes": 4, "text": "done"}),
        leave(23, "lead"),
    ]
    page = show(write_log(events))
    assert rows(page, "requests", "At", "Agent", "Status", "Duration", "Error") == [
        ("5 ms", "lead", "200", "5 ms", ""),
        ("15 ms", "lead", "none", "5 ms", "reset"),
    ]
    assert page.locator(".track .http.bad").count() == 1
    page.click(".name >> text=curl#1")
    page.click("#details >> text=message from the owner")
    details = page.inner_text("#details")
    assert "text\nfetch" in details and "text\ndone" in details


def test_a_guests_text_stays_text(cohab, wasm, show):
    name = "<img>\u202e\x1b"
    data = json.dumps({"model": MARKUP, "duration_ms": 1e300, "prompt_tokens": {"valueOf": 1}})
    cohab.run(probe_team(wasm, {"a": f"write /{name} x; emit model_call {{{data}}}"}))
    page = show(cohab.event_log)
    assert rows(page, "files", "Path") == ["/<img>\\u{202e}\\u{1b}"]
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
    for length, complaint in (20, "cut off in its first line"), (0, "is empty"):
        cut.write_bytes(whole[:length])
        assert complaint in show(cut).inner_text(".notice")


def test_a_log_as_an_editor_saved_it_gives_the_same_page(cohab, wasm, show):
    cohab.run(probe_team(wasm, {"lead": "write /f x"}))
    before = show(cohab.event_log).inner_text("main")
    text = cohab.event_log.read_bytes()
    cohab.event_log.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n"))
    assert show(cohab.event_log).inner_text("main") == before


def test_the_axis_tells_times_apart_at_any_zoom(show, write_log):
    page = show(write_log([(ms, None, "reset", {}) for ms in (0, 3600_000)]))
    page.get_by_role("button", name="Zoom in").click(click_count=16)
    ticks = page.locator(".axis span").all_inner_texts()
    assert len(set(ticks)) == len(ticks) > 2 and any("1800.0" in tick for tick in ticks)


def tall_log(commands=100):
    """A timeline that scrolls, with one mark near its end."""
    events = [launch(0, "lead", role="agent")]
    for n in range(1, commands + 1):
        events += [
            launch(n / commands * 500, f"sh#{n}", "lead"),
            leave(n / commands * 500, f"sh#{n}"),
        ]
    return [*events, (900, "lead", "file.delete", {"path": "/late"}), leave(1000, "lead")]


def late_mark_x(page):
    settle(page)
    return page.evaluate("document.querySelector('.track .file').getBoundingClientRect().x")


def test_tab_passes_through_the_timeline(show, write_log):
    page = show(write_log(tall_log()))
    page.click(".name >> text=sh#3")
    page.keyboard.press("End")
    for key, expected in [("Shift+Tab", "Fit"), ("Tab", "scroller"), ("Tab", "close")]:
        page.keyboard.press(key)
        settle(page)
        focused = page.evaluate(
            "document.activeElement.className || document.activeElement.innerText"
        )
        assert focused == expected


def test_keys_choose_fold_pan_and_zoom(show, write_log):
    page = show(write_log(tall_log()))
    page.focus(".scroller")
    for key, chosen in [("ArrowDown", "lead"), ("ArrowDown", "sh#1"), ("End", "sh#100")]:
        page.keyboard.press(key)
        assert page.inner_text("#details h3") == page.inner_text(".current .name") == chosen
    for key in ["Home", "Enter", ".", "+"]:
        page.keyboard.press(key)
    assert lanes(page) == [(0, "lead")] and page.inner_text("#details h3") == "delete /late"
    start = late_mark_x(page)
    page.keyboard.press("ArrowLeft")
    assert late_mark_x(page) > start + 50
    page.keyboard.press("ArrowRight")
    assert abs(late_mark_x(page) - start) < 1


def test_zoom_keeps_the_chosen_mark_and_any_drag_or_swipe_pans(show, write_log):
    page = show(write_log(tall_log()))
    page.click(".track .file")
    page.get_by_role("button", name="Zoom in").click(click_count=8)
    track, start = page.locator(".track").first.bounding_box(), late_mark_x(page)
    assert abs(start - (track["x"] + track["width"] / 2)) < 8

    x, y = round(track["x"] + 50), round(track["y"] + 15)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 30, y, steps=30)
    page.mouse.up()
    assert abs(late_mark_x(page) - (start + 30)) < 1
    assert page.inner_text("#details h3") == "delete /late"
    page.mouse.wheel(100, 0)
    page.wait_for_function(
        f"() => document.querySelector('.track .file').getBoundingClientRect().x < {start - 40}"
    )


def test_a_finger_pans_as_far_as_it_moves(show, write_log):
    page = show(write_log(tall_log()))
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("Playwright moves a finger only in Chromium")
    page.click(".track .file")
    page.get_by_role("button", name="Zoom in").click(click_count=4)
    track, start = page.locator(".track").first.bounding_box(), late_mark_x(page)
    screen = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 10]):
        finger = {"x": track["x"] + 50 + 20 * step, "y": track["y"] + 15}
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
        settle(page)
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert abs(late_mark_x(page) - (start + 200)) < 2


def test_a_narrow_window_shows_the_details_and_the_mark_together(show, write_log):
    page = show(write_log(tall_log()), window=NARROW)
    page.click(".name >> text=sh#11")
    details, lane = (page.locator(part).bounding_box() for part in ("#details", ".lane.current"))
    assert 0 <= lane["y"] <= details["y"] - lane["height"]
    assert details["y"] + details["height"] <= NARROW["height"] + 1
    page.get_by_role("button", name="Close the details").click()
    assert not page.is_visible("#details")


def test_the_axis_stays_in_view_above_the_details_of_a_narrow_window(show, write_log):
    page = show(write_log(tall_log()), window=NARROW)
    page.focus(".scroller")
    for _ in range(25):
        page.keyboard.press("ArrowDown")
    assert page.locator(".axis").bounding_box()["y"] >= 0


def test_no_label_on_the_axis_is_clipped_or_covered(show, write_log):
    page = show(write_log(tall_log()), window=NARROW)
    edges = """() => [...document.querySelectorAll('.axis span')].flatMap(label => {
        const {left, right} = label.getBoundingClientRect();
        return [left, right];
    }).concat(document.querySelector('.axis').getBoundingClientRect().right)"""
    page.focus(".scroller")
    for key in ["0", "+", "ArrowRight", "+", "ArrowRight", "ArrowRight"]:
        page.keyboard.press(key)
        found = page.evaluate(edges)
        assert len(found) > 3 and all(a <= b for a, b in itertools.pairwise(found))

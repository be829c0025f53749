"""Prints benchmark rows: what a report costs to write, open and use, at two sizes."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from browser import BROWSERS, launched

COHAB, PROBE = os.environ["COHAB"], Path(os.environ["COHAB_WASM"], "test_probe_process.wasm")
# Ten times the job may cost ten times as much, and times vary by half as much again.
MOST_GROWTH = 15
MOST_SECONDS_TO_ANSWER = 1
RUNS = 3
# Runs the script that it is given, and waits until the page has drawn the outcome.
TIMED = """async () => {
    const start = performance.now();
    %s;
    await new Promise(done => setTimeout(() => requestAnimationFrame(() => setTimeout(done))));
    return (performance.now() - start) / 1000;
}"""
KEY = "document.querySelector('.scroller').dispatchEvent(new KeyboardEvent('keydown', {key: '%s'}))"
FILTER = """const input = document.querySelector('#%s input');
    input.value = '%s';
    input.dispatchEvent(new Event('input'))"""
SORT = "document.querySelector('#%s th:nth-child(%d) button').click()"
LOG_ACTIONS = [
    *(KEY % key for key in ("End", "Home", "+", "ArrowRight", "0")),
    SORT % ("guests", 3),
    FILTER % ("guests", "#77"),
]
BATCH_ACTIONS = [
    SORT % ("table", 1),
    FILTER % ("table", "task-7"),
    FILTER % ("table", "ok score=0 level=2"),
    "document.querySelector('#table tbody a').click()",
]


def make_log(scratch, events):
    """Each round is a launch, an exit, and a file created, opened, closed and deleted."""
    log, rounds = scratch / f"{events}.jsonl", events // 6
    script = f"repeat {rounds} {{status {{write /f x; remove /f}}}}"
    flags = ["--events", log, "--timeout", "1h", "--program", f"probe-process={PROBE}"]
    subprocess.run([COHAB, "exec", *flags, PROBE, script], check=True, capture_output=True)
    with log.open("rb") as lines:
        assert sum(1 for _ in lines) > rounds * 6, "events were lost"
    return log


def make_batch(scratch, count):
    """Each rollout logs ten events. A fifth of them score 0."""
    team, tasks, out = scratch / "team.toml", scratch / "tasks.jsonl", scratch / str(count)
    args = json.dumps(["write /a x; write /b x; remove /a; remove /b; echo {{score}}"])
    team.write_text(f"score = 'judge'\n[agents.judge]\nprogram = '{PROBE}'\nargs = {args}\n")
    with tasks.open("w") as file:
        for n in range(count):
            task = {"id": f"task-{n}", "level": n % 3, "score": min(1, n % 5)}
            print(json.dumps(task), file=file)
    command = [COHAB, "run", team, "--tasks", tasks, "--out", out]
    subprocess.run(command, check=True, capture_output=True)
    return out


def write(source, page):
    """The seconds and the peak memory in MiB of `cohab report`."""
    # A child of this process would start with this process's peak as its own.
    command = ["time", "--format=%M", COHAB, "report", source, "-o", page]
    start = time.perf_counter()
    done = subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024


def use(browser, report, first_sight, actions):
    """The seconds to open the page and for the slowest action, and the scripts' heap in MiB."""
    page = browser.new_page()
    page.set_default_timeout(300_000)
    start = time.perf_counter()
    page.goto(report.as_uri())
    page.wait_for_function(f"() => document.querySelector('{first_sight}') !== null")
    opening = time.perf_counter() - start
    slowest = max(page.evaluate(TIMED % action) for action in actions)
    heap = 0
    if browser.browser_type.name == "chromium":
        page.request_gc()
        heap = page.context.new_cdp_session(page).send("Runtime.getHeapUsage")["usedSize"]
    page.close()
    return opening, slowest, heap / 2**20


def medians(measure, jobs):
    """For each job's arguments. The jobs alternate, so that a busy spell slows them all."""
    rounds = [[measure(*job) for job in jobs] for _ in range(RUNS)]
    for runs in zip(*rounds, strict=True):
        yield [statistics.median(values) for values in zip(*runs, strict=True)]


def row(work, result, target, is_met):
    print(f"| {work} | | | {result} | {target}{'' if is_met else ', **missed**'} |", flush=True)
    return is_met


def growth_row(work, small, large, unit):
    result = f"{large:.2f} {unit} against {small:.2f}"
    return row(work, result, f"at most {MOST_GROWTH} times", large <= MOST_GROWTH * small)


def measure_both_sizes(scratch, make, size, noun, first_sight, actions):
    job, sizes = f"{size:,} {noun}", (size // 10, size)
    subject = f"a report of {job}, against {sizes[0]:,}"
    pages = [scratch / f"{n}.html" for n in sizes]
    sources = [make(scratch, n) for n in sizes]
    small, large = medians(write, list(zip(sources, pages, strict=True)))
    yield growth_row(f"write {subject}", small[0], large[0], "s")
    yield growth_row(f"peak memory to write {subject}", small[1], large[1], "MiB")
    for name in BROWSERS:
        with launched(name) as browser:
            small, large = medians(use, [(browser, page, first_sight, actions) for page in pages])
        yield growth_row(f"in {name.title()}, open {subject}", small[0], large[0], "s")
        if large[2]:
            yield growth_row(f"in {name.title()}, the heap of {subject}", small[2], large[2], "MiB")
        work = f"in {name.title()}, the slowest key, sort, filter or click on {job}"
        most = MOST_SECONDS_TO_ANSWER
        yield row(work, f"{large[1]:.2f} s", f"at most {most}", large[1] <= most)


def main():
    verdicts = []
    for job in [
        (make_log, 1_000_000, "events", ".track .mark", LOG_ACTIONS),
        (make_batch, 100_000, "tasks", "#table tbody a", BATCH_ACTIONS),
    ]:
        with tempfile.TemporaryDirectory() as scratch:
            verdicts += measure_both_sizes(Path(scratch), *job)
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())

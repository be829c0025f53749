"""Prints a benchmark row: how long the report on 100,000 real events takes to open."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from browser import chromium

TARGET_SECONDS = 2
# Each round is a launch, an exit, and a file created, opened, closed and deleted.
SCRIPT = "repeat 16667 {status {write /f x; remove /f}}"

cohab, probe = os.environ["COHAB"], Path(os.environ["COHAB_WASM"], "test_probe_process.wasm")
with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
    log, report = Path(scratch, "events.jsonl"), Path(scratch, "report.html")
    flags = ["--events", log, "--program", f"probe-process={probe}"]
    subprocess.run([cohab, "exec", *flags, probe, SCRIPT], check=True, capture_output=True)
    subprocess.run([cohab, "report", log, "-o", report], check=True, capture_output=True)
    events, times = len(log.read_bytes().splitlines()), []
    for _ in range(5):
        page, start = browser.new_page(), time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector(".track .mark")
        times.append(time.perf_counter() - start)
        page.close()

seconds = statistics.median(times)
verdict = "" if seconds <= TARGET_SECONDS else ", **missed**"
print(f"| open a report of {events:,} events | | | {seconds:.2f} s | at most 2{verdict} |")
sys.exit(bool(verdict))

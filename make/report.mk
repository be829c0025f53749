# The report's tests are with those of the bundled programs, and need two browsers.

.PHONY: browsers bench-report

test-programs: browsers
bench: bench-report

browsers:
	command -v firefox >/dev/null || scripts/install-packages firefox-esr
	scripts/install-packages chromium

bench-report: host rust-test-guests browsers $(TOOLS)/venv/ready
	scripts/install-packages /usr/bin/time=time
	COHAB=$(COHAB) COHAB_WASM=$(WASM) $(VENV)/bin/python -B tests/programs/bench_report.py

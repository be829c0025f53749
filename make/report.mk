# The report's tests are with those of the bundled programs, and need a browser.

.PHONY: chromium bench-report

test-programs: chromium
bench: bench-report

chromium:
	scripts/install-packages chromium

bench-report: host rust-test-guests chromium $(TOOLS)/venv/ready
	COHAB=$(COHAB) COHAB_WASM=$(WASM) $(VENV)/bin/python -B tests/programs/bench_report.py

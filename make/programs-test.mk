# Tests the bundled programs through the binary. `make test-programs TESTS='-k curl'` picks tests.

# Followed by pytest's arguments.
PYTEST_PROGRAMS = COHAB=$(COHAB) COHAB_WASM=$(WASM) PYTHONDONTWRITEBYTECODE=1 \
	$(VENV)/bin/pytest -q -p no:cacheprovider

.PHONY: test-programs

test: test-programs

test-programs: build test-guests $(TOOLS)/venv/ready
	scripts/install-packages curl openssl
	$(PYTEST_PROGRAMS) tests/programs $(TESTS)

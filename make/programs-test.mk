# Tests the bundled programs through the binary. `make test-programs TESTS='-k curl'` picks tests.

TEST_WHEELS := $(CARGO_TARGET_DIR)/test-wheels

# Followed by pytest's arguments.
PYTEST_PROGRAMS = COHAB=$(COHAB) COHAB_WASM=$(WASM) COHAB_WHEELS=$(TEST_WHEELS) \
	PYTHONDONTWRITEBYTECODE=1 $(VENV)/bin/pytest -q -p no:cacheprovider

.PHONY: test-programs

test: test-programs

$(TEST_WHEELS)/ready: tests/programs/wheels.txt $(TOOLS)/venv/ready
	rm -rf $(@D)
	$(TOOLS)/venv/bin/pip download --quiet --disable-pip-version-check --no-deps --dest $(@D) \
		--only-binary :all: --platform any --python-version 3.14 --requirement $<
	touch $@

$(TEST_WHEELS)/project/ready: tests/programs/project.txt $(TEST_WHEELS)/ready
	rm -rf $(@D)
	$(TOOLS)/venv/bin/pip download --quiet --disable-pip-version-check --no-deps --dest $(@D) \
		--requirement $<
	touch $@

test-programs: build test-guests $(TEST_WHEELS)/project/ready
	scripts/install-packages curl openssl
	$(PYTEST_PROGRAMS) tests/programs $(TESTS)

# Imports point one way.

CRATES = $(dir $(filter-out Cargo.toml guests/Cargo.toml fuzz/% tests/%,$(call sources,'*Cargo.toml')))
# These parts of the shell call each other: `eval` and `command` are builtins that run commands,
# and a word can hold a whole script.
SHELL_CIRCLES := src src/builtins src/syntax src/syntax/lexer

.PHONY: lint-circles test-scripts

lint: lint-circles
test: test-scripts

lint-circles:
	python3 scripts/circles.py $(CRATES) host/python/package/cohab \
		guests/programs/python/cohab_python $(addprefix --allow guests/programs/sh/,$(SHELL_CIRCLES))

test-scripts: $(TOOLS)/venv/ready
	$(VENV)/bin/python -B -m pytest -q -p no:cacheprovider tests/scripts

# The pinned Python tools that other targets use, and the linters for everything that is not Rust.

VENV := $(TOOLS)/venv
JS_LINTERS := $(TOOLS)/js-linters

# Files that are committed or could be, so that build output is never linted.
sources = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
# Tests need no annotations. The binding and the guests are checked against their own imports.
HOST_PYTHON = $(filter-out host/python/% guests/programs/python/% guests/examples/python/% \
	tests/harbor/% tests/programs/% tests/python/% tests/scripts/%,$(call sources,'*.py'))
SHELL_SCRIPTS = $(shell grep -lE '^\#!.*[/ ](ba)?sh$$' $(call sources,scripts .ci fuzz/instrument '*.sh'))

.PHONY: lint-python lint-js lint-shell format-scripts

lint: lint-python lint-js lint-shell

$(VENV)/ready: scripts/requirements.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

# ESLint looks for its plug-ins beside its configuration, so that is installed too.
$(JS_LINTERS)/ready: $(addprefix scripts/lint/,package.json package-lock.json eslint.config.mjs)
	mkdir -p $(@D)
	cp $^ $(@D)
	cd $(@D) && npm ci --no-audit --no-fund
	touch $@

lint-python: $(VENV)/ready
	$(VENV)/bin/ruff check --no-cache
	$(VENV)/bin/ruff format --no-cache --check
	$(VENV)/bin/mypy --strict --cache-dir $(TOOLS)/mypy-cache/host $(HOST_PYTHON)

lint-js: $(JS_LINTERS)/ready
	$(JS_LINTERS)/node_modules/.bin/eslint --config $(JS_LINTERS)/eslint.config.mjs \
		--max-warnings 0 $(call sources,'*.js' '*.mjs')
	$(JS_LINTERS)/node_modules/.bin/tsc --project scripts/lint/tsconfig.json

lint-shell: $(VENV)/ready
	$(VENV)/bin/shellcheck $(SHELL_SCRIPTS)

format-scripts: $(VENV)/ready
	$(VENV)/bin/ruff format --no-cache

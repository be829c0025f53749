# `make demo` needs no key and no network. `make demo DIR=path` surveys another directory.

DIR := .
# The team files are run from here, and leave their workspaces here.
DEMO := $(CARGO_TARGET_DIR)/demo

.PHONY: demo demo-guests demo-stage demo-survey demo-repair

test-guests: demo-guests

demo: build demo-stage
	@$(MAKE) --no-print-directory -j1 -o build -o demo-stage demo-survey demo-repair
	@echo; echo "The workspaces and the event logs are in $(DEMO)"

demo-guests: wasm-target
	cargo build $(GUEST) -p demo-survey

demo-stage: demo-guests
	@test -d "$(DIR)" || { echo "DIR: $(DIR) is not a directory" >&2; exit 1; }
	@mkdir -p "$(DEMO)"
	@cd "$(DEMO)" && rm -rf project scripts source survey-workspace repair-workspace
	@cp -R $(addprefix guests/demo/,survey.toml repair.toml project scripts) "$(DEMO)"
	@cp "$(WASM)/demo_survey.wasm" "$(DEMO)/survey.wasm"
	@ln -s "$$(cd "$(DIR)" && pwd)" "$(DEMO)/source"
	@mkdir "$(DEMO)/survey-workspace"
	@cp -R guests/demo/project "$(DEMO)/repair-workspace"

demo-survey: build demo-stage
	@echo; echo "1. Workers survey $$(readlink "$(DEMO)/source"), and a reviewer checks their results"; echo
	@"$(COHAB)" run "$(DEMO)/survey.toml" --events "$(DEMO)/survey-events.jsonl"

demo-repair: build demo-stage
	@echo; echo "2. Three fixers mend a Python project in one workspace, and a judge runs its tests"; echo
	@"$(COHAB)" run "$(DEMO)/repair.toml" --events "$(DEMO)/repair-events.jsonl"

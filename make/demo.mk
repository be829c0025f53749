# `make demo` needs no key and no network. `make demo DIR=path` surveys another directory.

DIR := .
# The demo leaves its team files and workspaces here.
DEMO := $(CARGO_TARGET_DIR)/demo

# An optimised build takes much longer, so the demo uses one only if it is there already, or if
# `PROFILE=release` asks for it. The shell decides, so that `make build demo` sees its own build.
DEMO_PROFILE = $(if $(filter file,$(origin PROFILE)),$$([ -x "$(COHAB)" ] && echo release || echo quick),$(PROFILE))

.PHONY: demo demo-run demo-build demo-survey

programs: demo-survey

demo:
	@$(MAKE) --no-print-directory PROFILE=$(DEMO_PROFILE) demo-run

demo-run: demo-build
	@rm -rf "$(DEMO)"
	@"$(COHAB)" demo "$(DIR)" --out "$(DEMO)"

# Only what the demo runs. `make` builds the other bundled programs.
demo-build:
	@$(call step,1/5,the command (about half of the wait),host)
	@$(call step,2/5,the shell and coreutils,shell)
	@$(call step,3/5,the text tools and the demo agent,text-tools demo-survey)
	@$(call step,4/5,Python,python3-snapshot)
	@echo "[5/5] Compiling those programs for this machine"
	@"$(COHAB)" compile sh cat grep python3 demo-survey

# Announces a step, and makes its targets.
step = echo "[$(1)] Building $(2)" && $(MAKE) --no-print-directory --silent $(3)

demo-survey: wasm-target
	cargo build $(GUEST) -p demo-survey
	@cp $(WASM)/demo_survey.wasm $(WASM)/demo-survey.wasm
	@$(call bundle,$(WASM)/demo-survey.wasm)

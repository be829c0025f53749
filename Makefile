# `make demo` and `make test` each install what they need. The other targets are in make/.

export CARGO_TARGET_DIR ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cohab-target

# Every host build uses one profile and the whole workspace's features, so wasmtime compiles once.
# `make demo` uses another until this one has been built.
PROFILE := release
HOST := --profile $(PROFILE) --locked --workspace
GUEST := --profile $(PROFILE) --locked --manifest-path guests/Cargo.toml --target wasm32-wasip2 \
	--target-dir $(CARGO_TARGET_DIR)/guests

COHAB := $(CARGO_TARGET_DIR)/$(PROFILE)/cohab
# The bundled programs, where the binary looks first.
PROGRAMS := $(CARGO_TARGET_DIR)/$(PROFILE)/cohab-programs
# Where cargo leaves Rust guests. The Python and JavaScript examples go there too.
WASM := $(CARGO_TARGET_DIR)/guests/wasm32-wasip2/$(PROFILE)
# Build tools from other ecosystems.
TOOLS := $(CARGO_TARGET_DIR)/tools
PYTHON_BUILD := $(CARGO_TARGET_DIR)/python-guest
BUILD_ENV := $(TOOLS)/build-env

# Puts the files $(1) among the bundled programs. One that is unchanged keeps its cached code.
bundle = mkdir -p $(PROGRAMS) && for file in $(1); do \
	target=$(PROGRAMS)/$$(basename $$file); \
	cmp -s $$file $$target || { cp $$file $$target.new && mv $$target.new $$target; } || exit; \
	done

.DEFAULT_GOAL := build
.DELETE_ON_ERROR:
.PHONY: build host programs test-guests test lint wasm-target

# Files in make/ add their own prerequisites to `programs`, `test-guests`, `test` and `lint`.
include $(wildcard make/*.mk)

build: host programs

host:
	cargo build $(HOST) --bin cohab

wasm-target:
	scripts/install-wasm-target

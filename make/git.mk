# git, over copies of the git2 crates that are patched for WASI.

GIT_CRATES := $(TOOLS)/git-crates/config.toml

.PHONY: git

programs: git

git: c-toolchain $(GIT_CRATES)
	cargo build $(GUEST) --config $(GIT_CRATES) -p cohab-git
	@$(call bundle,$(WASM)/git.wasm)

$(GIT_CRATES): guests/Cargo.lock $(wildcard guests/programs/git/wasi/*.py guests/programs/git/wasi/include/*)
	python3 guests/programs/git/wasi/patch.py $(@D)

lint-rust: $(GIT_CRATES)

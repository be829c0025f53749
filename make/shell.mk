# sh, and the coreutils as one program.

.PHONY: shell

programs: shell

shell: wasm-target
	cargo build $(GUEST) -p cohab-sh -p cohab-coreutils
	@$(call bundle,$(foreach name,sh coreutils,$(WASM)/$(name).wasm guests/programs/$(name)/$(name).aliases))

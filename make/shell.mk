# sh, and the coreutils as one program.

.PHONY: shell

programs: shell

shell: wasm-target
	cargo build $(GUEST) -p cohab-sh -p cohab-coreutils
	mkdir -p $(PROGRAMS)
	for file in $(foreach name,sh coreutils,$(WASM)/$(name).wasm guests/programs/$(name)/$(name).aliases); do \
		target=$(PROGRAMS)/$$(basename $$file); \
		cmp -s $$file $$target || { cp $$file $$target.new && mv $$target.new $$target; } || exit; \
	done

.PHONY: shell-reference-tools

differential: shell-reference-tools

shell-reference-tools:
	scripts/install-packages bc xxd column=bsdextrautils

# Runs the library's examples, so that they keep working.

.PHONY: example-import example-two-roles

test: example-import example-two-roles

example-import: programs wasm-target
	cargo build $(GUEST) -p example-import
	cargo build $(HOST) --example custom_import
	COHAB_PROGRAMS_DIR=$(PROGRAMS) $(CARGO_TARGET_DIR)/release/examples/custom_import \
		$(WASM)/example_import.wasm

example-two-roles: programs
	cargo build $(HOST) --example two_roles
	test "$$(COHAB_PROGRAMS_DIR=$(PROGRAMS) $(CARGO_TARGET_DIR)/release/examples/two_roles | xargs)" \
		= "critic was here solver was here"

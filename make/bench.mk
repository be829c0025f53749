# Outside CI. `make bench-rust GROUPS='launch files'` picks groups.

.PHONY: bench bench-rust bubblewrap soak

bench: bench-rust

# A missed target fails its group, and the other groups still run.
ifeq ($(MAKECMDGOALS),bench)
MAKEFLAGS += --keep-going
endif

bench-rust: build test-guests test-images bubblewrap
	cargo build $(HOST) --bin bench
	$(CARGO_TARGET_DIR)/release/bench $(GROUPS)

bubblewrap:
	scripts/install-packages bwrap=bubblewrap

soak: rust-test-guests
	cargo build $(HOST) --bin soak
	dir=$$(mktemp -d) && TMPDIR=$$dir $(CARGO_TARGET_DIR)/release/soak && rmdir $$dir

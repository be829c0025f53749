# Outside CI. `make bench GROUPS='launch files'` picks groups.

.PHONY: bench bench-rust bubblewrap soak

bench: bench-rust

bench-rust: build test-guests bubblewrap
	cargo build $(HOST) --bin bench
	$(CARGO_TARGET_DIR)/release/bench $(GROUPS)

bubblewrap:
	scripts/install-packages bwrap=bubblewrap

soak: rust-test-guests
	cargo build $(HOST) --bin soak
	dir=$$(mktemp -d) && TMPDIR=$$dir $(CARGO_TARGET_DIR)/release/soak && rmdir $$dir

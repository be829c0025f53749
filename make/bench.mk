# Outside CI. `make bench-rust GROUPS='launch files'` picks groups.

.PHONY: bench bench-rust bubblewrap soak

bench: bench-rust

# A missed target fails its group, and the other groups still run.
ifeq ($(MAKECMDGOALS),bench)
MAKEFLAGS += --keep-going
endif

# The same version as the bundled one.
export NATIVE_PYTHON ?= $(TOOLS)/cpython-3.14/bin/python3

$(TOOLS)/cpython-3.14/bin/python3:
	micromamba create -qy -p $(TOOLS)/cpython-3.14 -c conda-forge python=3.14

bench-rust: build test-guests test-images bubblewrap $(NATIVE_PYTHON)
	cargo build $(HOST) --bin bench
	$(CARGO_TARGET_DIR)/release/bench $(GROUPS)

bubblewrap:
	scripts/install-packages bwrap=bubblewrap

# `make soak GUESTS=100000` is shorter.
GUESTS := 1000000

soak: rust-test-guests
	cargo build $(HOST) --bin soak
	dir=$$(mktemp -d) && TMPDIR=$$dir $(CARGO_TARGET_DIR)/release/soak $(GUESTS) && rmdir $$dir

# Outside CI. `make fuzz TARGETS='awk sed' SECONDS=60` picks targets, and the time for each.

FUZZ := $(CARGO_TARGET_DIR)/fuzz
GUEST_FUZZ := fuzz-shell fuzz-awk fuzz-sed fuzz-patch fuzz-tar
HOST_FUZZ := fuzz-rules fuzz-team fuzz-task
TARGETS := $(patsubst fuzz-%,%,$(GUEST_FUZZ) $(HOST_FUZZ))
SECONDS := 600

.PHONY: fuzz guest-fuzzer host-fuzzer $(GUEST_FUZZ) $(HOST_FUZZ)

fuzz: $(addprefix fuzz-,$(TARGETS))

# The shell's grammar and the tar format are in libraries, so their coverage counts too.
guest-fuzzer:
	scripts/install-packages c++=g++
	RUSTC_WRAPPER=$(CURDIR)/fuzz/instrument FUZZ_CRATES='fuzz_guests|brush_parser|tar' \
		cargo build --release --locked --manifest-path guests/Cargo.toml --target-dir $(FUZZ)/guests \
		-p fuzz-guests --features libfuzzer

# This wrapper touches only the workspace's own crates, so wasmtime is not compiled again.
host-fuzzer:
	scripts/install-packages c++=g++
	RUSTC_WORKSPACE_WRAPPER=$(CURDIR)/fuzz/instrument FUZZ_CRATES='fuzz_host|cohab|cohab_teams' \
		cargo build $(HOST) --bin fuzz-host --features fuzz-host/libfuzzer

$(GUEST_FUZZ): fuzz-%: guest-fuzzer
	python3 fuzz/drive.py $(FUZZ)/guests/release/fuzz-guests $* $(SECONDS) $(FUZZ)/$*

$(HOST_FUZZ): fuzz-%: host-fuzzer
	python3 fuzz/drive.py $(CARGO_TARGET_DIR)/release/fuzz-host $* $(SECONDS) $(FUZZ)/$*

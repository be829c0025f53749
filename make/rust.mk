# The Rust tests, and the formatter and linter for both workspaces.

TEST_GUESTS := $(patsubst tests/guests/%/Cargo.toml,-p test-%,$(wildcard tests/guests/*/Cargo.toml))

# How many seeds `make test-long` gives each randomised test.
SEEDS := 5000

.PHONY: rust-test-guests test-rust test-sdk test-quick test-long lint-rust

test-guests: rust-test-guests
test: test-rust test-sdk
lint: lint-rust

rust-test-guests: wasm-target
	cargo build $(GUEST) $(TEST_GUESTS) -p example-rust

test-rust: build test-guests
	cargo test $(HOST) --no-fail-fast --tests
	COHAB_PROGRAMS_DIR=$(PROGRAMS) cargo test $(HOST) --no-fail-fast --doc

# The guest SDK's doc examples run in a sandbox.
test-sdk: host shell rust-test-guests
	CARGO_TARGET_WASM32_WASIP2_RUNNER='$(COHAB) exec --program notes=$(WASM)/example_rust.wasm' \
		cargo test $(GUEST) --doc -p cohab-guest

# The library's own tests, without the command's, the bundled programs' or Python's.
test-quick: build rust-test-guests
	cargo test $(HOST) --no-fail-fast --lib --test library --test files --test network

test-long: build rust-test-guests
	COHAB_SEEDS=$(SEEDS) cargo test $(HOST) --no-fail-fast --test library --test files random

lint-rust: wasm-target
	cargo fmt --all --check
	cargo fmt --all --check --manifest-path guests/Cargo.toml
	cargo clippy $(HOST) --all-targets -- -D warnings
	cargo clippy $(GUEST) --config $(GIT_CRATES) --workspace --all-targets -- -D warnings

# The Rust tests, and the formatter and linter for both workspaces.

TEST_GUESTS := $(patsubst tests/guests/%/Cargo.toml,-p test-%,$(wildcard tests/guests/*/Cargo.toml))

.PHONY: rust-test-guests test-rust lint-rust

test-guests: rust-test-guests
test: test-rust
lint: lint-rust

rust-test-guests: wasm-target
	cargo build $(GUEST) $(TEST_GUESTS) -p example-rust

test-rust: build test-guests
	cargo test $(HOST) --no-fail-fast

lint-rust: wasm-target
	cargo fmt --all --check
	cargo fmt --all --check --manifest-path guests/Cargo.toml
	cargo clippy $(HOST) --all-targets -- -D warnings
	cargo clippy $(GUEST) --workspace --all-targets -- -D warnings

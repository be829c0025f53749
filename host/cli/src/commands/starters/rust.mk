CARGO_TARGET_DIR ?= target

# Cargo knows best what is out of date.
.PHONY: agent.wasm

agent.wasm:
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" || rustup target add wasm32-wasip2
	cargo build --release --target wasm32-wasip2
	cp "$(CARGO_TARGET_DIR)/wasm32-wasip2/release/agent.wasm" $@

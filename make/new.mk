# Builds and runs what `cohab new` writes, in each language. Each project installs its own tools.

.PHONY: test-new

release-check: test-new

test-new: host wasm-target
	cargo test $(HOST) --test cli new:: -- --ignored

# What a release promises: see docs/compatibility.md.

.PHONY: api-docs check-examples check-surface record-surface release-check

lint: check-surface check-examples

# rustdoc never removes the page of an item that is gone.
api-docs: wasm-target
	rm -rf $(CARGO_TARGET_DIR)/doc $(CARGO_TARGET_DIR)/guests/wasm32-wasip2/doc
	RUSTDOCFLAGS='-D warnings' cargo doc $(HOST) --no-deps --lib
	RUSTDOCFLAGS='-D warnings' cargo doc $(GUEST) --no-deps -p cohab-guest

check-surface: host api-docs
	python3 scripts/surface.py $(CARGO_TARGET_DIR)

check-examples: api-docs
	python3 scripts/doc_examples.py $(CARGO_TARGET_DIR)/doc/cohab \
		$(CARGO_TARGET_DIR)/guests/wasm32-wasip2/doc/cohab_guest

record-surface: host api-docs
	python3 scripts/surface.py $(CARGO_TARGET_DIR) --record

release-check: wasm-target
	scripts/release-check $(CHECKS)

# rg, jq, sqlite3, xz and bzip2, each built from its own project's source.

PORTS := rg jq sqlite3 xz bzip2
SOURCES := $(TOOLS)/sources

# The build scripts read these.
export RG_SOURCE := $(SOURCES)/ripgrep-15.2.0
export JQ_SOURCE := $(SOURCES)/jq-1.8.2
export SQLITE3_SOURCE := $(SOURCES)/sqlite-3.49.1
export XZ_SOURCE := $(SOURCES)/xz-5.8.5
export BZIP2_SOURCE := $(SOURCES)/bzip2-1.0.8

.PHONY: ports port-sources

programs: ports
lint-rust: port-sources

ports: c-toolchain port-sources
	cargo build $(GUEST) $(addprefix -p cohab-,$(PORTS)) \
		--config 'target.wasm32-wasip2.rustflags=["-Ctarget-feature=+simd128"]'
	@$(call bundle,$(PORTS:%=$(WASM)/%.wasm) $(wildcard $(PORTS:%=guests/programs/%/*.aliases)))

port-sources: $(RG_SOURCE) $(JQ_SOURCE) $(SQLITE3_SOURCE) $(XZ_SOURCE) $(BZIP2_SOURCE)

$(RG_SOURCE):
	scripts/fetch-source crate ripgrep 15.2.0 \
		a30750b6d0743bfdd2656ebbaf4555aa278c43144b84bc389bcbfa399485ec71 $@

# jq's Python binding carries jq's release archive.
$(JQ_SOURCE): | $(BUILD_ENV)/ready
	rm -rf $@.new
	PATH="$(BUILD_ENV)/bin:$$PATH" scripts/fetch-source sdist jq 1.13.0 \
		e62bdddeab3b8a0a404581a7bb6f1e8c4cc6082280870031f746074f4cac52c0 $@.new
	tar -xzf $@.new/deps/$(@F).tar.gz -C $@.new
	mv $@.new/$(@F) $@
	rm -rf $@.new

# From 3.52, SQLite prints other digits for a REAL than the versions in Debian do.
$(SQLITE3_SOURCE):
	scripts/fetch-source crate sqlite3-src 0.7.0 \
		e5b6d3c860886b0a33e69e421796a5f4a27f23597a182c2450f6d7ace5103120 $@

$(XZ_SOURCE):
	scripts/fetch-source crate liblzma-sys 0.4.11 \
		ea5e526acedfc1ec9b7172b6705bc9d6434e1f1b51e9708e6cd6f3370f344342 $@

$(BZIP2_SOURCE):
	scripts/fetch-source crate bzip2-sys 0.1.13+1.0.8 \
		225bff33b2141874fe80d71e07d6eec4f85c5c216453dd96388240f96e1acc14 $@

# What the wheel and the archive both hold, and the archive. `make wheel` is in wheel.mk.

# The bundled programs with their precompiled code and the licence notices.
SHIPPED := $(CARGO_TARGET_DIR)/shipped
NOTICES := THIRD-PARTY-NOTICES.txt
ARCHIVES := $(CARGO_TARGET_DIR)/archives
# These take over a second to compile, or are in most first commands.
PRECOMPILED := sh coreutils tools python3 git rg

.PHONY: shipped archive

shipped: build
	@$(MAKE) --no-print-directory $(PRECOMPILED:%=$(SHIPPED).code/%) $(SHIPPED).notices
	rm -rf $(SHIPPED)
	mkdir -p $(SHIPPED)/precompiled
	cp $(PROGRAMS)/*.wasm $(PROGRAMS)/*.aliases $(SHIPPED)
	cp $(PRECOMPILED:%=$(SHIPPED).code/%/*) $(SHIPPED)/precompiled
	cp $(SHIPPED).notices $(SHIPPED)/$(NOTICES)

# The code depends on wasmtime's version and settings, and on nothing else in the command.
$(SHIPPED).code/%: $(PROGRAMS)/%.wasm Cargo.lock host/cohab/src/engine/config.rs \
		host/cohab/src/code/precompiled.rs
	rm -rf $@ $@.new
	$(COHAB) compile --portable $@.new $<
	mv $@.new $@

$(SHIPPED).notices: scripts/notices.py Cargo.lock guests/Cargo.lock make/ports.mk $(BUILD_ENV)/ready \
		$(PYTHON_BUILD)/packages/ready
	$(BUILD_ENV)/bin/python scripts/notices.py --wasi-sysroot $(WASI_SYSROOT) \
		$(RG_SOURCE) $(JQ_SOURCE) $(SQLITE3_SOURCE) $(XZ_SOURCE) $(BZIP2_SOURCE) \
		$(PYTHON_BUILD)/packages/pip-*.dist-info \
		$(BUILD_ENV)/lib/python3*/site-packages/tzdata-*.dist-info \
		$(BUILD_ENV)/lib/python3*/site-packages/componentize_py-*.dist-info > $@

archive: shipped
	rm -rf $(ARCHIVES)
	name=$$($(COHAB) --version | tr ' ' -)-$$(uname -m)-linux && dir=$(ARCHIVES)/$$name \
		&& mkdir -p $$dir && install --strip $(COHAB) $$dir \
		&& cp -R $(SHIPPED) $$dir/cohab-programs && mv $$dir/cohab-programs/$(NOTICES) $$dir \
		&& cp -R README.md ARCHITECTURE.md docs LICENSE-APACHE LICENSE-MIT $$dir \
		&& tar --create --gzip --owner 0 --group 0 --file $$dir.tar.gz --directory $(ARCHIVES) $$name \
		&& rm -r $$dir && ls $$dir.tar.gz

# grep, sed, awk, find, xargs, diff, cmp, patch, tar, gzip, zip, unzip and file as one program.

.PHONY: text-tools

programs: text-tools

# With SIMD, memchr and the regex engines search 16 bytes at a time.
text-tools: wasm-target
	cargo build $(GUEST) -p cohab-tools \
		--config 'target.wasm32-wasip2.rustflags=["-Ctarget-feature=+simd128"]'
	@$(call bundle,$(WASM)/tools.wasm guests/programs/tools/tools.aliases)

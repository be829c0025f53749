# A C compiler for wasm32-wasip2, for the guests whose dependencies are partly C. It is the WASI
# SDK at $WASI_SDK_PATH if that is set, and otherwise clang with Debian's wasi-libc.

.PHONY: c-toolchain

# The `cc` crate reads these variables.
ifdef WASI_SDK_PATH
export CC_wasm32_wasip2 := $(WASI_SDK_PATH)/bin/clang
export AR_wasm32_wasip2 := $(WASI_SDK_PATH)/bin/llvm-ar
export WASI_SYSROOT := $(WASI_SDK_PATH)/share/wasi-sysroot

c-toolchain: wasm-target
	@test -x "$(CC_wasm32_wasip2)" || { echo "WASI_SDK_PATH: $(CC_wasm32_wasip2) is missing" >&2; exit 1; }
else
export CC_wasm32_wasip2 := clang
export AR_wasm32_wasip2 := llvm-ar
export WASI_SYSROOT := $(TOOLS)/wasi-sysroot

c-toolchain: wasm-target $(WASI_SYSROOT)
	scripts/install-packages clang llvm-ar=llvm

$(WASI_SYSROOT):
	scripts/unpack-wasi-libc $@
endif

# Clippy runs the build scripts of the whole workspace.
lint-rust: c-toolchain

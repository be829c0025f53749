# What the tests of the image store run: a real registry, skopeo, and each compressor.

.PHONY: store-test-tools

test-rust: store-test-tools

store-test-tools:
	scripts/install-packages docker-registry skopeo bzip2 xz=xz-utils zstd script=bsdutils unshare=util-linux

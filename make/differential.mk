# Compares the bundled programs with the real ones. `make differential CASES='sed awk/printf*'` picks cases.

.PHONY: differential reference-tools

test: differential

differential: build reference-tools
	COHAB=$(COHAB) python3 tests/differential/run.py $(foreach filter,$(CASES),'$(filter)')

# Debian's base system has the other GNU tools, but its awk is mawk.
reference-tools:
	scripts/install-packages gawk jq patch bc xxd file zip unzip column=bsdextrautils

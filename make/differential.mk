# Compares the bundled programs with the real ones. `make differential CASES='sed awk/printf*'` picks cases.
# GENERATED is the number of generated cases for each program, and SEED is the seed of the first.

.PHONY: differential reference-tools

test: differential

differential: build reference-tools
	COHAB=$(COHAB) python3 -B tests/differential/run.py $(GENERATED:%=--generated %) $(SEED:%=--seed %) \
		$(foreach filter,$(CASES),'$(filter)')

# Debian's base system has the other GNU tools, but its awk is mawk.
reference-tools:
	scripts/install-packages gawk git jq patch bc xxd file zip unzip column=bsdextrautils \
		rg=ripgrep sqlite3 xz=xz-utils bzip2

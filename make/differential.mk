# Compares the bundled programs with the real ones. `make differential CASES='sed awk/printf*'` picks cases.

.PHONY: differential reference-tools

test: differential

differential: build reference-tools
	COHAB=$(COHAB) python3 tests/differential/run.py $(foreach filter,$(CASES),'$(filter)')

# Debian's base system has the other GNU tools, but its awk is mawk.
reference-tools:
	@missing=$$(for tool in gawk jq patch; do command -v $$tool >/dev/null || echo $$tool; done); \
	[ -z "$$missing" ] || { \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && $$sudo apt-get install -y -qq --no-install-recommends $$missing; \
	} || { echo "The differential tests need these tools:" $$missing >&2; exit 1; }

# Licences, bans and advisories, and dependencies that nothing uses.

DENY := $(TOOLS)/cargo-deny/0.19.0/bin/cargo-deny
MACHETE := $(TOOLS)/cargo-machete/0.9.1/bin/cargo-machete

.PHONY: lint-dependencies lint-unused

lint: lint-dependencies lint-unused

$(DENY) $(MACHETE):
	scripts/install-cargo-tool $(@F) $(notdir $(@D:/bin=)) $(@D:/bin=)

lint-dependencies: $(DENY)
	PATH="$(<D):$$PATH" scripts/check-dependencies Cargo.toml guests/Cargo.toml

# cargo-machete cannot find the workspace of the crates in tests/guests.
lint-unused: $(MACHETE)
	$(MACHETE) host guests toolbox tests/Cargo.toml

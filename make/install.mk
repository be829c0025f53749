# `make install` puts the command in PREFIX/bin. Any cohab of this user finds the programs that
# `make install-programs` installs, and so does the library.

PREFIX ?= $(or $(CARGO_HOME),$(HOME)/.cargo)
ifeq ($(shell uname),Darwin)
DATA_DIR := $(HOME)/Library/Application Support
else
DATA_DIR := $(or $(XDG_DATA_HOME),$(HOME)/.local/share)
endif

.PHONY: install install-programs

install: host install-programs
	mkdir -p "$(PREFIX)/bin"
	install $(COHAB) "$(PREFIX)/bin/cohab"

install-programs: programs
	mkdir -p "$(DATA_DIR)/cohab/programs"
	install -m 644 $(PROGRAMS)/*.wasm $(PROGRAMS)/*.aliases "$(DATA_DIR)/cohab/programs"

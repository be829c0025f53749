# The bundled python3, and the example agents in Python and JavaScript.

PYTHON_GUEST := guests/programs/python
PYTHON_SOURCES := $(shell find $(PYTHON_GUEST) -name '*.py')
JS_BUILD := $(TOOLS)/componentize-js

# componentize-py searches a virtual environment for packages and WIT, so it gets an empty one.
COMPONENTIZE_PY := VIRTUAL_ENV=$(PYTHON_BUILD)/no-packages $(BUILD_ENV)/bin/componentize-py --quiet
PYTHON_WORLD := --wit-path $(PYTHON_BUILD)/wit --world python
AGENT_WORLD := --wit-path wit --world agent

.PHONY: python3 python3-snapshot python3-codec examples lint-python-guests

programs: python3
test-guests: examples
lint: lint-python-guests

python3: python3-snapshot python3-codec
python3-snapshot: $(PROGRAMS)/python3.wasm $(PROGRAMS)/python3.aliases
examples: $(WASM)/example_python.wasm $(WASM)/example_js.wasm

python3-codec: c-toolchain
	cargo build $(GUEST) -p python3-codec
	@$(call bundle,$(WASM)/python3-codec.wasm)

# WASI's own definitions come from the crate that implements them in the host.
$(PYTHON_BUILD)/wit/python.wit: $(PYTHON_GUEST)/wit/python.wit wit/sandbox.wit
	rm -rf $(@D)
	mkdir -p $(@D)/deps $(PYTHON_BUILD)/no-packages/lib/python/site-packages
	manifest=$$(cargo metadata --locked --format-version 1 --filter-platform host-tuple \
		| grep -o '"manifest_path":"[^"]*/wasmtime-wasi-http-[^"]*' | cut -d '"' -f 4) \
		&& cp "$${manifest%/*}"/wit/deps/*.wit wit/sandbox.wit $(@D)/deps
	cp $< $@

$(PYTHON_BUILD)/packages/ready: $(PYTHON_GUEST)/requirements.txt $(BUILD_ENV)/ready
	rm -rf $(@D)
	$(BUILD_ENV)/bin/pip install --quiet --disable-pip-version-check --no-compile --no-deps \
		--target $(@D) --requirement $<
	touch $@

$(PROGRAMS)/python3.wasm: $(PYTHON_SOURCES) $(PYTHON_BUILD)/wit/python.wit \
		$(PYTHON_BUILD)/packages/ready
	rm -rf $(PYTHON_BUILD)/app
	mkdir -p $(PYTHON_BUILD)/app/bundled $(@D)
	cp -R $(PYTHON_BUILD)/packages/pip $(PYTHON_BUILD)/app/bundled
	cp -R $(PYTHON_GUEST)/cohab_snapshot.py $(PYTHON_GUEST)/cohab_python \
		$(BUILD_ENV)/lib/python3*/site-packages/tzdata $(PYTHON_BUILD)/app
	$(COMPONENTIZE_PY) $(PYTHON_WORLD) componentize --python-path $(PYTHON_BUILD)/app cohab_snapshot \
		--output $(PYTHON_BUILD)/snapshot.wasm
	$(BUILD_ENV)/bin/python $(PYTHON_GUEST)/mend.py $(PYTHON_BUILD)/snapshot.wasm \
		$(PYTHON_BUILD)/python3.wasm
	mv $(PYTHON_BUILD)/python3.wasm $@

$(PROGRAMS)/python3.aliases: make/python-guest.mk
	mkdir -p $(@D)
	printf '%s\n' python pip pip3 > $@

$(WASM)/example_python.wasm: guests/examples/python/note_taker.py $(PYTHON_BUILD)/wit/python.wit \
		$(BUILD_ENV)/ready
	mkdir -p $(@D)
	$(COMPONENTIZE_PY) $(AGENT_WORLD) componentize --python-path $(<D) note_taker --output $@

$(JS_BUILD)/ready: guests/examples/js/package.json guests/examples/js/package-lock.json
	mkdir -p $(@D)
	cp $^ $(@D)
	cd $(@D) && npm ci --no-audit --no-fund
	touch $@

$(WASM)/example_js.wasm: guests/examples/js/note-taker.js guests/examples/js/note-taker.wit \
		$(PYTHON_BUILD)/wit/python.wit $(JS_BUILD)/ready
	rm -rf $(JS_BUILD)/wit
	mkdir -p $(JS_BUILD)/wit $(@D)
	cp -R $(PYTHON_BUILD)/wit/deps $(word 2,$^) $(JS_BUILD)/wit
	$(JS_BUILD)/node_modules/.bin/componentize-js $< --wit $(JS_BUILD)/wit --out $@

# Each guest is checked against the bindings of its own world. $(1): name, $(2): world, $(3): files.
define check-python-guest
	rm -rf $(PYTHON_BUILD)/bindings/$(1)
	$(COMPONENTIZE_PY) $(2) bindings $(PYTHON_BUILD)/bindings/$(1)
	MYPYPATH=$(PYTHON_BUILD)/bindings/$(1) $(TOOLS)/venv/bin/mypy --strict --python-version 3.14 \
		--follow-imports silent --cache-dir $(TOOLS)/mypy-cache/$(1) $(3)
endef

lint-python-guests: $(PYTHON_BUILD)/wit/python.wit $(BUILD_ENV)/ready $(TOOLS)/venv/ready
	$(call check-python-guest,python3,$(PYTHON_WORLD),$(PYTHON_SOURCES))
	$(call check-python-guest,example,$(AGENT_WORLD),guests/examples/python/note_taker.py)

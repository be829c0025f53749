# The bundled `curl` and `llm`, and a test of `llm` against a real model server.

MODEL_VENV := $(TOOLS)/model-venv

.PHONY: http-programs test-model

programs: http-programs

http-programs: wasm-target
	cargo build $(GUEST) -p curl -p llm
	@$(call bundle,$(WASM)/curl.wasm $(WASM)/llm.wasm)

# Not part of `test`: it installs PyTorch, which is gigabytes, and downloads a model.
test-model: build $(TOOLS)/venv/ready $(MODEL_VENV)/ready
	TRANSFORMERS=$(MODEL_VENV)/bin/transformers $(PYTEST_PROGRAMS) tests/programs/real_model.py

$(MODEL_VENV)/ready:
	python3 -m venv $(MODEL_VENV)
	$(MODEL_VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile \
		'transformers[serving]==5.27.1' 'torch==2.16.0'
	touch $@

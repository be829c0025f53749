# Packages that you install in .venv can be imported, if they are pure Python.
COMPONENTIZE := VIRTUAL_ENV=.venv .venv/bin/componentize-py --wit-path wit --world agent

agent.wasm: $(wildcard *.py) .venv/bin/componentize-py
	$(COMPONENTIZE) componentize agent --output $@

# The types of `wit_world`, for an editor.
bindings: .venv/bin/componentize-py
	$(COMPONENTIZE) bindings $@

.venv/bin/componentize-py:
	python3 -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check componentize-py==0.25.1

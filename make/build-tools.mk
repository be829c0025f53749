# The pinned Python tools that a build needs. An install gets these, and no linter.

$(BUILD_ENV)/ready: scripts/build-requirements.txt
	python3 -m venv $(BUILD_ENV)
	$(BUILD_ENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

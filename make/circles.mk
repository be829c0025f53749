# Imports point one way.

.PHONY: lint-circles test-scripts

lint: lint-circles
test: test-scripts

lint-circles:
	python3 scripts/circles.py $(dir $(call sources,'host/*Cargo.toml')) host/python/package/cohab

test-scripts: $(TOOLS)/venv/ready
	$(VENV)/bin/python -B -m pytest -q -p no:cacheprovider tests/scripts

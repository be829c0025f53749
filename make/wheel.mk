# The Python package. `make test-wheel TESTS='-k inspect'` picks tests.

WHEELS := $(CARGO_TARGET_DIR)/wheels
# Made anew for each run, with the wheel and its extras.
WHEEL_ENV := $(TOOLS)/wheel-env
# The frameworks alone, for the type checker.
FRAMEWORKS := $(TOOLS)/frameworks
UV = $(VENV)/bin/uv --quiet
PYTEST_WHEEL = COHAB_WASM=$(WASM) COHAB_UV=$(VENV)/bin/uv \
	$(WHEEL_ENV)/bin/python -m pytest -q -p no:cacheprovider
# Ray probes the network as it starts, so it gets none. Its processes end with the namespace.
# The user is an ordinary one, since a root with one id cannot start a jail.
LOOPBACK_ONLY := unshare --map-user=65534 --map-group=65534 --keep-caps \
	--net --pid --mount-proc --kill-child

.PHONY: wheel wheel-env wheel-programs target-dir test-wheel test-ray test-full-disk lint-wheel bench-python

test: test-wheel test-ray test-full-disk
lint: lint-wheel
bench: bench-python

# Its tag names the oldest glibc that it runs on, which is at most this machine's.
wheel: shipped $(BUILD_ENV)/ready
	rm -rf $(WHEELS)
	PATH="$(BUILD_ENV)/bin:$$PATH" MATURIN_PEP517_ARGS='--compatibility pypi' pip wheel \
		--disable-pip-version-check --no-build-isolation --no-deps -w $(WHEELS) .
	@ls $(WHEELS)/*.whl

# These two serve the build backend, which pip calls without make.
wheel-programs: shipped
	rm -rf $(INTO)
	cp -R $(SHIPPED) $(INTO)

target-dir:
	@echo $(CARGO_TARGET_DIR)

wheel-env: wheel $(VENV)/ready
	$(UV) venv --clear --python $(VENV)/bin/python $(WHEEL_ENV)
	$(UV) pip install --python $(WHEEL_ENV) --constraint tests/python/requirements.txt \
		"$$(echo $(WHEELS)/*.whl)[inspect,verifiers,ray]" mypy pytest

test-wheel: wheel-env rust-test-guests
	$(PYTEST_WHEEL) tests/python $(TESTS)

test-ray: wheel-env
	$(LOOPBACK_ONLY) env $(PYTEST_WHEEL) tests/python/ray_cluster.py

test-full-disk: wheel-env
	unshare --map-root-user --mount env $(PYTEST_WHEEL) tests/python/full_disk.py

$(FRAMEWORKS)/ready: tests/python/requirements.txt $(TOOLS)/venv/ready
	$(UV) venv --clear --python $(VENV)/bin/python $(FRAMEWORKS)
	$(UV) pip install --python $(FRAMEWORKS) --requirement $<
	touch $@

lint-wheel: $(FRAMEWORKS)/ready
	$(FRAMEWORKS)/bin/mypy --cache-dir $(TOOLS)/mypy-cache/wheel --strict host/python/package
	$(VENV)/bin/mypy --cache-dir $(TOOLS)/mypy-cache/host --strict host/python/backend

bench-python: wheel-env rust-test-guests
	COHAB_WASM=$(WASM) $(WHEEL_ENV)/bin/python tests/python/bench.py

# The image that tests run native programs from. Tests find it in $COHAB_TEST_IMAGES.

export COHAB_TEST_IMAGES := $(TOOLS)/test-images

.PHONY: test-images image-test-clients test-wheel-as-user

test: test-wheel-as-user
test-wheel: image-test-clients $(COHAB_TEST_IMAGES)/wheels/ready

test-rust test-wheel test-ray: test-images

test-images: $(COHAB_TEST_IMAGES)/debian.tar

image-test-clients:
	scripts/install-packages git npm openssl pgrep=procps

# The tests of images again, as a user who has one id and no capability.
test-wheel-as-user: wheel-env rust-test-guests test-images image-test-clients
	unshare --map-user=65534 --map-group=65534 env $(PYTEST_WHEEL) \
		$(addprefix tests/python/,test_images.py test_terminal.py test_package_managers.py test_native_team.py \
		test_inspect_images.py::test_the_session_and_the_editor \
		test_inspect_images.py::test_a_user_that_cannot_be_had_is_refused)

# A fresh checkout would make the script look newer, so only a change to its text rebuilds this.
$(COHAB_TEST_IMAGES)/debian.tar: $(COHAB_TEST_IMAGES)/recipe
	scripts/install-packages mmdebstrap umoci newuidmap=uidmap
	nice scripts/build-test-image $(basename $@)

$(COHAB_TEST_IMAGES)/recipe: scripts/build-test-image
	mkdir -p $(@D)
	cmp -s $< $@ || cp $< $@

# What verifiers' own harness installs as it starts. Tests serve these to the image's Python.
$(COHAB_TEST_IMAGES)/wheels/ready: tests/python/harness-requirements.txt $(COHAB_TEST_IMAGES)/debian.tar \
		$(TOOLS)/venv/ready
	rm -rf $(@D)
	$(VENV)/bin/pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
		--python-version "$$(readlink $(COHAB_TEST_IMAGES)/debian/usr/bin/python3 | tr -d a-z)" \
		--dest $(@D) --requirement $<
	touch $@

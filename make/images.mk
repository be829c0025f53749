# The image that tests run native programs from. Tests find it in $COHAB_TEST_IMAGES.

export COHAB_TEST_IMAGES := $(TOOLS)/test-images

.PHONY: test-images

test-rust test-wheel: test-images

test-images: $(COHAB_TEST_IMAGES)/debian.tar

# A fresh checkout would make the script look newer, so only a change to its text rebuilds this.
$(COHAB_TEST_IMAGES)/debian.tar: $(COHAB_TEST_IMAGES)/recipe
	scripts/install-packages mmdebstrap umoci newuidmap=uidmap
	nice scripts/build-test-image $(basename $@)

$(COHAB_TEST_IMAGES)/recipe: scripts/build-test-image
	mkdir -p $(@D)
	cmp -s $< $@ || cp $< $@

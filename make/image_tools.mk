# What runs in a sandbox or a build step, to make a container image's files a template's root.

IMAGE_SOURCES := $(call sources,bridge/image)

.PHONY: lint-image

programs: $(RUNTIME)/image/unpack $(patsubst bridge/%,$(RUNTIME)/%,$(wildcard bridge/image/*.py))
lint-extra: lint-image

$(RUNTIME)/image/unpack: $(GUEST_ARCHIVE) \
	$(call guest_objects,$(IMAGE_SOURCES) $(addprefix bridge/builder/,tree.c entries.c walk.c))
	$(call link,-larchive -ljansson -lnettle -lm)

$(RUNTIME)/image/%.py: bridge/image/%.py
	@install -D -m 644 $< $@

lint-image: $(VENV)/.installed
	$(VENV)/bin/mypy --cache-dir $(BUILD)/mypy bridge/image

$(BUILD)/host/libtested.a: $(call host_objects,$(filter-out %/main.c,$(IMAGE_SOURCES)))

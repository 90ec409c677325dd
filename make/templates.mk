# The shipped templates, and the language drivers that run in them.

BUILD_TEMPLATE = $(BUILD)/cellbridge template build --python $(PYTHON)
LOCK = $(VENV)/bin/uv pip compile --quiet --upgrade --universal --python-version 3.11 --no-header \
	--no-annotate
DRIVER_FILES := $(patsubst kernel/%,$(RUNTIME)/%,$(filter-out %/biome.json, \
	$(wildcard kernel/drivers/*/*.*)))

.PHONY: template all-templates template-lock lint-drivers

programs: $(DRIVER_FILES) $(RUNTIME)/lib/memory-limit.so
lint-extra: lint-drivers

$(RUNTIME)/drivers/%: kernel/drivers/%
	@install -D -m 644 $< $@

# Linked to no version of the C library, as every program in any root file system loads it. Built
# templates know it by this name.
$(RUNTIME)/lib/memory-limit.so: $(call guest_objects,$(call sources,bridge/preload))
	$(call link,-shared -nostdlib)

# The builder knows what is up to date. `base` is what E2B's SDKs ask for unless told otherwise, and
# costs little: its first layer is the default template's first.
template: programs
	@$(BUILD_TEMPLATE) base
	@$(BUILD_TEMPLATE) data-analysis

all-templates: template
	@scripts/install-packages polyglot
	@$(BUILD_TEMPLATE) polyglot
	@$(MAKE) --no-print-directory desktop-template

template-lock: $(VENV)/.installed
	$(LOCK) templates/common/requirements.in -o templates/common/requirements.txt
	$(LOCK) templates/data-analysis/requirements.in -o templates/data-analysis/requirements.txt
	$(LOCK) templates/polyglot/requirements.in -o templates/polyglot/requirements.txt
	$(LOCK) templates/desktop/requirements.in -o templates/desktop/requirements.txt

lint-drivers: $(BIOME_DIR)/.installed
	cd kernel/drivers/node && $(abspath $(BIOME_DIR))/node_modules/.bin/biome check --error-on-warnings
	clang-format --dry-run --Werror kernel/drivers/cpp/*.cpp

$(BUILD)/host/libtested.a: $(call host_objects,kernel/drivers/event_reader.c \
	kernel/drivers/questions.c)

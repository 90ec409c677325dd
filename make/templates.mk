# The shipped templates, and the language drivers that run in them.

BUILD_TEMPLATE = $(BUILD)/cellbridge template build --python $(PYTHON)
LOCK = $(VENV)/bin/uv pip compile --quiet --upgrade --universal --python-version 3.11 --no-header \
	--no-annotate
DRIVER_FILES := $(patsubst kernel/%,$(RUNTIME)/%,$(wildcard kernel/drivers/*/*.*))

.PHONY: template base-template all-templates template-lock

programs: $(DRIVER_FILES)
test-setup: base-template

$(RUNTIME)/drivers/%: kernel/drivers/%
	@install -D -m 644 $< $@

# The builder knows what is up to date, and then takes milliseconds.
template: programs
	@$(BUILD_TEMPLATE) data-analysis

base-template: programs
	@$(BUILD_TEMPLATE) base

all-templates: template base-template
	@scripts/install-packages polyglot
	@$(BUILD_TEMPLATE) polyglot

template-lock: $(VENV)/.installed
	$(LOCK) templates/common/requirements.in -o templates/common/requirements.txt
	$(LOCK) templates/data-analysis/requirements.in -o templates/data-analysis/requirements.txt

# Formatters and linters. `format`, `warnings` and `tidy` take chosen C files as FILES.

FILES ?= $(shell find lib bridge kernel tests -name node_modules -prune -o -name '*.[ch]' -print)
TYPED_PYTHON := kernel/python clients/python/src examples templates/desktop/files/python \
	kernel/drivers/cpp

.PHONY: lint lint-python lint-extra format warnings tidy

# Other parts add their own checks as prerequisites of lint-extra.
lint: setup
	@scripts/install-packages lint test javascript
	@clang-format --dry-run --Werror $(FILES)
	@$(MAKE) --no-print-directory warnings
	@$(SUBMAKE) tidy lint-python lint-extra

lint-python: $(VENV)/.installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	set -e; for folder in $(TYPED_PYTHON); do \
		MYPYPATH=clients/python/src $(VENV)/bin/mypy --cache-dir $(BUILD)/mypy $$folder; \
	done

# An object that is up to date may have been compiled with a warning, so each is compiled again.
warnings:
	@$(SUBMAKE) $(addprefix --assume-new=,$(filter %.c,$(FILES))) WERROR=-Werror programs \
		$(call host_objects,$(filter tests/%.c,$(FILES)))

format:
	@clang-format -i $(FILES)

tidy:
	@printf '%s\n' $(filter %.c,$(FILES)) | xargs -P $(shell nproc) -I FILE \
		clang-tidy --quiet FILE -- $(SOURCE_FLAGS) -Werror -fno-caret-diagnostics

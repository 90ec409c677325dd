# Formatters and linters. `make format FILES=...` and `make tidy FILES=...` take chosen C files.

FILES ?= $(shell find lib bridge kernel tests -name node_modules -prune -o -name '*.[ch]' -print)
TYPED_PYTHON := kernel/python clients/python/src examples

.PHONY: lint lint-extra format tidy

# Other parts add their own checks as prerequisites of lint-extra.
lint: setup
	@scripts/install-packages lint test
	@$(MAKE) --no-print-directory $(VENV)/.installed
	@clang-format --dry-run --Werror $(FILES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	set -e; for folder in $(TYPED_PYTHON); do \
		MYPYPATH=clients/python/src $(VENV)/bin/mypy --cache-dir $(BUILD)/mypy $$folder; \
	done
	@$(SUBMAKE) programs
	@$(MAKE) --no-print-directory tidy lint-extra

format:
	@clang-format -i $(FILES)

tidy:
	@printf '%s\n' $(filter %.c,$(FILES)) | xargs -P $(shell nproc) -I FILE \
		clang-tidy --quiet FILE -- $(SOURCE_FLAGS) -fno-caret-diagnostics

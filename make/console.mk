# The console: its files are embedded in the binary, and Biome checks them. Its libraries come from
# npm, and go in one file beside the programs.

CONSOLE_FILES := $(sort $(wildcard $(addprefix bridge/server/console/*.,html css js svg)))
CONSOLE_LIST := $(BUILD)/generated/console_files.h
BIOME_VERSION := 2.6.12
BIOME_DIR := $(BUILD)/biome-$(BIOME_VERSION)

# The folder changes when a file is added or removed.
$(CONSOLE_LIST): bridge/server/console
	@mkdir -p $(@D)
	@printf 'CONSOLE_FILE(%s, "%s")\n' \
		$(foreach file,$(notdir $(CONSOLE_FILES)),$(subst -,_,$(subst .,_,$(file))) $(file)) >$@

$(BUILD)/host/bridge/server/api/console.o: $(CONSOLE_LIST) $(CONSOLE_FILES)

CONSOLE_LOCK := $(addprefix bridge/server/console/libraries/,package.json package-lock.json)
CONSOLE_LIBRARIES := $(LIBDIR)/console-libraries.tar

.PHONY: console-libraries lint-console format-console
console-libraries: $(CONSOLE_LIBRARIES)

$(CONSOLE_LIBRARIES): $(CONSOLE_LOCK) bridge/server/console/libraries/pack
	@scripts/install-packages javascript
	@echo "Fetching the console's libraries"
	@mkdir -p $(@D) $(BUILD)/console && cp $(CONSOLE_LOCK) $(BUILD)/console
	@cd $(BUILD)/console && \
		npm ci --ignore-scripts --prefer-offline --no-audit --no-fund --loglevel=error >/dev/null
	@bridge/server/console/libraries/pack $(BUILD)/console/node_modules $@
	@rm -rf $(BUILD)/console

lint-extra: lint-console

lint-console: $(BIOME_DIR)/.installed
	cd bridge/server/console && $(abspath $(BIOME_DIR))/node_modules/.bin/biome check --error-on-warnings

format-console: $(BIOME_DIR)/.installed
	cd bridge/server/console && $(abspath $(BIOME_DIR))/node_modules/.bin/biome check --write

$(BIOME_DIR)/.installed:
	@scripts/install-packages javascript
	@npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund --loglevel=error \
		@biomejs/biome@$(BIOME_VERSION)
	@touch $@

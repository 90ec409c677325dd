# Installing, and the Debian package. The programs find each other by relative paths, so only the
# systemd units name PREFIX. Templates are built on the machine that uses them.

PREFIX ?= /usr/local
DEB_DIR ?= $(BUILD)
INSTALL_DIR = $(DESTDIR)$(PREFIX)

UNIT_FILE := lib/systemd/system/cellbridge.service
SHUTDOWN_UNIT_FILE := lib/systemd/system/cellbridge-sandboxes.service
MANUAL_FILE := share/man/man1/cellbridge.1
BASH_COMPLETION := share/bash-completion/completions/cellbridge
FISH_COMPLETION := share/fish/vendor_completions.d/cellbridge.fish

# $(call install_output,COMMAND,FILE)
install_output = $(1) | install -D -m 644 /dev/stdin "$(INSTALL_DIR)/$(2)"
# $(call install_tree,SOURCE,FOLDER). Links are followed. A file is replaced, never rewritten, so
# sandboxes that are running keep the programs that they have open.
install_tree = umask 022 && mkdir -p "$(INSTALL_DIR)/$(2)" && \
	cp -RL --remove-destination $(1)/. "$(INSTALL_DIR)/$(2)" && chmod -R go+rX "$(INSTALL_DIR)/$(2)"

.PHONY: install uninstall deb wheel

install: setup
	@$(SUBMAKE) programs console-libraries
	@install -D -m 755 $(BUILD)/cellbridge "$(INSTALL_DIR)/bin/cellbridge"
	@$(call install_tree,$(LIBDIR),lib/cellbridge)
	@$(call install_tree,docs,share/doc/cellbridge)
	@install -m 644 packaging/nginx.conf "$(INSTALL_DIR)/share/doc/cellbridge"
	@$(call install_output,sed 's|@PREFIX@|$(PREFIX)|' packaging/cellbridge.service.in,$(UNIT_FILE))
	@$(call install_output,sed 's|@PREFIX@|$(PREFIX)|' \
		packaging/cellbridge-sandboxes.service.in,$(SHUTDOWN_UNIT_FILE))
	@$(call install_output,$(BUILD)/cellbridge manual,$(MANUAL_FILE))
	@$(call install_output,$(BUILD)/cellbridge completion bash,$(BASH_COMPLETION))
	@$(call install_output,$(BUILD)/cellbridge completion fish,$(FISH_COMPLETION))
	@echo "Installed $(INSTALL_DIR)/bin/cellbridge"

uninstall:
	cd "$(INSTALL_DIR)" && rm -rf bin/cellbridge lib/cellbridge share/doc/cellbridge $(UNIT_FILE) \
		$(SHUTDOWN_UNIT_FILE) $(MANUAL_FILE) $(BASH_COMPLETION) $(FISH_COMPLETION)

deb:
	@scripts/install-packages deb
	@$(MAKE) --no-print-directory setup desktop-program
	@rm -rf $(BUILD)/deb
	@$(MAKE) --no-print-directory install DESTDIR=$(BUILD)/deb PREFIX=/usr
	@packaging/build-deb $(BUILD)/deb $(VERSION) "$(DEB_DIR)"
	@rm -rf $(BUILD)/deb

wheel: $(VENV)/.installed
	$(VENV)/bin/python -m build --wheel --no-isolation --outdir $(BUILD) clients/python
	@rm -rf clients/python/build clients/python/src/*.egg-info

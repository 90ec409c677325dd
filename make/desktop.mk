# The program that takes a desktop's screenshots and input. `make` needs none of its libraries.

DESKTOP_PROGRAM := $(RUNTIME)/bin/desktop

.PHONY: desktop-headers desktop-program desktop-template

# Once it has been built, it is kept up to date with the rest.
programs: $(wildcard $(DESKTOP_PROGRAM))
warnings: desktop-program
tidy: desktop-headers

desktop-headers:
	@scripts/install-packages desktop-build

desktop-program: desktop-headers
	@$(SUBMAKE) --silent $(DESKTOP_PROGRAM)

desktop-template: desktop-program
	@scripts/install-packages desktop
	@$(SUBMAKE) --silent programs
	@$(BUILD_TEMPLATE) desktop

$(DESKTOP_PROGRAM): $(call guest_objects,$(call sources,bridge/desktop)) $(GUEST_ARCHIVE)
	$(call link,-lX11 -lXdamage -lXext -lXfixes -lXtst -ldeflate -ljansson -lm)

$(BUILD)/host/libtested.a: $(call host_objects,bridge/desktop/action.c)

# `make gvisor` builds a pinned gVisor from its Go module, where a checkout's bridge finds it.

GVISOR_MODULE := gvisor.dev/gvisor
GVISOR_VERSION := v0.0.0-20261203234649-79e94b173005
GVISOR_GO := 1.27.3
GVISOR_DIR := $(BUILD)/gvisor

.PHONY: gvisor
gvisor: $(GVISOR_DIR)/runsc
test-full-setup: gvisor

# It is never rebuilt in place, since saved memory needs the runsc that saved it.
$(GVISOR_DIR)/runsc:
	@scripts/install-packages build gvisor
	@echo "Building gVisor into $(@D), which takes a few minutes"
	@CC='$(CC)' scripts/build-gvisor $(GVISOR_MODULE) $(GVISOR_VERSION) $(GVISOR_GO) $(abspath $(@D))

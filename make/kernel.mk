# A sandbox sees the kernel's Python read-only, so it could never cache the bytecode itself.

programs: $(BUILD)/kernel-bytecode.stamp

$(BUILD)/kernel-bytecode.stamp: $(KERNEL_FILES)
	@$(PYTHON) -m compileall -q -f --invalidation-mode checked-hash $(RUNTIME)/python
	@touch $@

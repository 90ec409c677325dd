# cellbridge-gvisor, which runs runsc, and the guest that is PID 1 beneath it. They are static, as
# their roots hold no libraries, and need no gVisor to be built.

GVISOR_SHARED := bridge/gvisor/relay.c bridge/protocol/gvisor.c

programs: $(LIBDIR)/cellbridge-gvisor $(RUNTIME)/bin/gvisor-guest

$(LIBDIR)/cellbridge-gvisor: $(GUEST_ARCHIVE) $(call guest_objects,$(GVISOR_SHARED) \
	$(call sources,bridge/gvisor/host) \
	$(patsubst %,bridge/isolation/linux/%.c,netdev seccomp_rules syscall_filter))
	$(call link,-static -lseccomp -ljansson -lm)

$(RUNTIME)/bin/gvisor-guest: $(GUEST_ARCHIVE) $(call guest_objects,$(GVISOR_SHARED) \
	$(call sources,bridge/gvisor/guest bridge/templates) bridge/isolation/linux/counters.c)
	$(call link,-static -ljansson -lsodium -luuid -lm)

$(BUILD)/host/libtested.a: $(call host_objects,bridge/gvisor/relay.c)

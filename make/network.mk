# cellbridge-network. It runs under a system-call filter, and so is built without the sanitizers;
# the unit tests and fuzzers run its firewall under them.

NETWORK_SOURCES := $(call sources,bridge/network)
FIREWALL_SOURCES := $(patsubst %,bridge/network/%.c,firewall packet route)

programs: $(LIBDIR)/cellbridge-network

$(LIBDIR)/cellbridge-network: $(GUEST_ARCHIVE) \
	$(call guest_objects,$(NETWORK_SOURCES) bridge/protocol/network_policy.c)
	$(call link,-lslirp -lseccomp -ljansson -lm)

$(BUILD)/host/libtested.a: $(call host_objects,$(FIREWALL_SOURCES))

# cellbridge-network. It runs under a system-call filter, and so is built without the sanitizers;
# the unit tests and fuzzers run all of it but libslirp's part under them.

NETWORK_SOURCES := $(call sources,bridge/network)
NETWORK_PROTOCOL := $(patsubst %,bridge/protocol/%.c,authority domain ip_address network_policy)
EXTRA_LIBRARIES += -lssl -lcrypto

programs: $(LIBDIR)/cellbridge-network

$(LIBDIR)/cellbridge-network: $(GUEST_ARCHIVE) \
	$(call guest_objects,$(NETWORK_SOURCES) $(NETWORK_PROTOCOL))
	$(call link,-lslirp -lssl -lcrypto -lhttp_parser -lseccomp -ljansson -lnettle -lsodium \
		-luuid -lm)

$(BUILD)/host/libtested.a: $(call host_objects,$(filter-out %/main.c %/nat.c,$(NETWORK_SOURCES)))

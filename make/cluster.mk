# cellbridge-cluster, the only program that loads libpq, and the tests of several nodes on loopback.

CLUSTER_SOURCES := $(call sources,bridge/cluster)

programs: $(LIBDIR)/cellbridge-cluster

$(LIBDIR)/cellbridge-cluster: $(call host_objects,$(CLUSTER_SOURCES)) $(HOST_ARCHIVE)
	$(call link,$(HOST_FLAGS) -lpq $(LIBRARIES))

$(call host_objects,bridge/cluster/database.c): bridge/cluster/schema.sql

$(BUILD)/host/libtested.a: \
	$(call host_objects,$(patsubst %,bridge/cluster/%.c,chunker copy_index listing))

# cellbridge-cluster, the only program that loads libpq, and the tests of several nodes on loopback.

CLUSTER_SOURCES := $(call sources,bridge/cluster)

programs: $(LIBDIR)/cellbridge-cluster

$(LIBDIR)/cellbridge-cluster: $(call host_objects,$(CLUSTER_SOURCES)) $(HOST_ARCHIVE)
	$(call link,$(HOST_FLAGS) -lpq $(LIBRARIES))

$(call host_objects,bridge/cluster/database.c): bridge/cluster/schema.sql

$(BUILD)/host/libtested.a: \
	$(call host_objects,$(patsubst %,bridge/cluster/%.c,chunker copy_index listing))

.PHONY: test-nodes

test-nodes: export CELLBRIDGE_BUILD = $(abspath $(BUILD))
test-nodes: all
	@scripts/install-packages test gvisor cluster
	@$(SUBMAKE) gvisor test-setup $(BUILD)/s3/bin/minio
	$(PYTEST) $(IN_PARALLEL) $(wildcard tests/cluster/test_*.py) $(TEST_ARGS)

$(BUILD)/s3/bin/minio:
	@micromamba create --quiet --yes --prefix $(abspath $(BUILD))/s3 --override-channels \
		--channel conda-forge minio-server

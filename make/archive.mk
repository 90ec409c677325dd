# cellbridge-archive. It runs under a system-call filter, and so is built without the sanitizers;
# the unit tests and fuzzers run its parts under them.

ARCHIVE_SOURCES := $(call sources,bridge/archive)

programs: $(LIBDIR)/cellbridge-archive

$(LIBDIR)/cellbridge-archive: $(GUEST_ARCHIVE) \
	$(call guest_objects,$(ARCHIVE_SOURCES) bridge/isolation/linux/seccomp_rules.c)
	$(call link,-larchive -lseccomp -ljansson -lm)

$(BUILD)/host/libtested.a: $(call host_objects,$(filter-out %/main.c,$(ARCHIVE_SOURCES)))

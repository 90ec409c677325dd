# A program of its own, so that the command line starts without loading libzmq.

programs: $(LIBDIR)/cellbridge-zeromq

$(LIBDIR)/cellbridge-zeromq: $(call host_objects,$(call sources,bridge/zeromq)) $(HOST_ARCHIVE)
	$(call link,$(HOST_FLAGS) $(LIBRARIES))

# cellbridge-volume. It is static because its root holds nothing but a volume.

programs: $(LIBDIR)/cellbridge-volume

$(LIBDIR)/cellbridge-volume: $(GUEST_ARCHIVE) $(call guest_objects,$(VOLUME_SOURCES) \
	$(patsubst %,bridge/init/files/%.c,download draft file_entry file_path folder_listing) \
	bridge/init/account.c bridge/init/call.c bridge/isolation/linux/seccomp_rules.c)
	$(call link,-static -lseccomp -ljansson -lsodium -luuid -lm)

# What runs in a sandbox or a build step, to make a container image's files a template's root.

# $(call image_objects,SOURCES,MODULES OF THE BUILDER)
image_objects = $(call guest_objects,$(1) bridge/image/files.c bridge/image/program.c \
	$(patsubst %,bridge/builder/%.c,tree walk $(2)))

programs: $(addprefix $(RUNTIME)/image/,supply adapt check)

$(RUNTIME)/image/supply: $(GUEST_ARCHIVE) $(call image_objects,$(call sources,bridge/image/supply), \
	entries certificates image_config needed_libraries host_program report)
	$(call link,-larchive -ljansson -lnettle -lm)

# Static, since it runs in an image of which nothing is known yet.
$(RUNTIME)/image/adapt: $(GUEST_ARCHIVE) $(call image_objects,$(call sources,bridge/image/adapt))
	$(call link,-static -ljansson -lm)

$(RUNTIME)/image/check: $(GUEST_ARCHIVE) $(call guest_objects,bridge/image/check.c bridge/image/program.c)
	$(call link,$(LIBRARIES))

$(BUILD)/host/libtested.a: $(call host_objects,bridge/image/supply/layer.c)

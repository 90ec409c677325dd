# The decoder of HTML and images. It is static, so that it runs in any root file system.

DECODER_SOURCES := $(call sources,bridge/decoder)
DECODER_LIBRARIES := -lgumbo -lpng -ljpeg -lgif -lwebpdemux -lwebp

programs: $(RUNTIME)/bin/decoder

$(RUNTIME)/bin/decoder: $(GUEST_ARCHIVE) $(call guest_objects,$(DECODER_SOURCES) \
	bridge/render/chart_text.c bridge/render/result_text.c)
	$(call link,-static $(DECODER_LIBRARIES) -ljansson -lnettle -lz -lm)

$(BUILD)/tests/fuzz/decoder_fuzz: $(call host_objects,$(filter-out %/main.c,$(DECODER_SOURCES)))
$(BUILD)/tests/fuzz/decoder_fuzz: EXTRA_LIBRARIES += $(DECODER_LIBRARIES)

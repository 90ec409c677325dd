# What runs in a sandbox when a template is built through the API.

programs: $(patsubst bridge/init/%,$(RUNTIME)/%,$(wildcard bridge/init/build/*.sh))

$(RUNTIME)/build/%.sh: bridge/init/build/%.sh
	@install -D -m 644 $< $@

# Compiling and linking. What is shared is an archive, so a program takes only what it calls.

# Ubuntu's compiler has a _FORTIFY_SOURCE of its own.
CFLAGS ?= -O2 -g -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
# Only `make lint` sets this, so that a newer compiler's warning breaks nobody's build.
WERROR :=
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=undefined -fno-omit-frame-pointer
PYTHON_INCLUDE := $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))' \
	2>/dev/null)
SOURCE_FLAGS = -std=gnu11 -D_GNU_SOURCE -DCELLBRIDGE_VERSION='"$(VERSION)"' \
	-iquote lib -iquote bridge -iquote kernel -iquote $(BUILD)/generated -isystem $(PYTHON_INCLUDE) \
	-Wall -Wextra -Wshadow -Wformat=2 $(WERROR)
COMPILE = $(CC) $(SOURCE_FLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -fstack-protector-strong \
	-ffunction-sections -fdata-sections -MMD -MP
LINK_FLAGS = $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed,--gc-sections,-z,relro,-z,now

# What runs on the host is built with the sanitizers when SANITIZE is set. What runs in a sandbox
# never is: it meets memory limits and a system-call filter that they cannot work under.
HOST_FLAGS := $(if $(SANITIZE),$(SANITIZERS))
LIBRARIES = -lzmq -lsodium -ljansson -luuid -luv -lmicrohttpd -lwslay -lseccomp -lsqlite3 -lyaml \
	-larchive -lcurl -lnettle -lhttp_parser -lzstd -lz -lm $(EXTRA_LIBRARIES)

sources = $(sort $(shell find $(1) -name '*.c'))
host_objects = $(patsubst %.c,$(BUILD)/host/%.o,$(1))
guest_objects = $(patsubst %.c,$(BUILD)/guest/%.o,$(1))

LIB_SOURCES := $(call sources,lib)
# What the programs share.
SHARED_SOURCES := $(call sources,$(addprefix bridge/,protocol render templates isolation builder))
COMMAND_SOURCES := $(call sources,bridge/command)
SERVER_SOURCES := $(call sources,bridge/server)
CLI_SOURCES := $(call sources,bridge/cli)
SUPERVISOR_SOURCES := $(call sources,bridge/supervisor)
MONITOR_SOURCES := $(call sources,bridge/monitor)
SUDO_SOURCES := $(call sources,bridge/init/sudo)
VOLUME_SOURCES := $(call sources,bridge/init/volume)
INIT_SOURCES := $(filter-out $(SUDO_SOURCES) $(VOLUME_SOURCES),$(call sources,bridge/init))
CORE_SOURCES := $(call sources,kernel/core)
PYTHON_SOURCES := $(call sources,kernel/python)
DRIVER_SOURCES := $(call sources,kernel/drivers)

HOST_ARCHIVE := $(BUILD)/host/libcellbridge.a
GUEST_ARCHIVE := $(BUILD)/guest/libcellbridge.a
KERNEL_MODULE := $(RUNTIME)/python/cellbridge_kernel/_native.abi3.so
KERNEL_FILES := $(patsubst kernel/%,$(RUNTIME)/%, \
	$(shell find kernel/python -name '*.py'))

PROGRAMS := $(BUILD)/cellbridge $(LIBDIR)/cellbridge-server $(LIBDIR)/cellbridge-supervisor \
	$(LIBDIR)/cellbridge-monitor $(KERNEL_MODULE) $(addprefix $(RUNTIME)/bin/,init sudo driver)

.PHONY: programs
programs: $(PROGRAMS) $(KERNEL_FILES) $(LIBDIR)/recipes

# The Makefile holds the version.
$(BUILD)/host/%.o: %.c Makefile
	@mkdir -p $(@D)
	@$(COMPILE) $(HOST_FLAGS) -c $< -o $@

$(BUILD)/guest/%.o: %.c Makefile
	@mkdir -p $(@D)
	@$(COMPILE) -c $< -o $@

$(HOST_ARCHIVE): $(call host_objects,$(LIB_SOURCES) $(SHARED_SOURCES))
$(GUEST_ARCHIVE): $(call guest_objects,$(LIB_SOURCES) $(CORE_SOURCES))
$(BUILD)/%.a:
	@rm -f $@ && $(AR) qcs $@ $^

define link
@mkdir -p $(@D) && echo "link $@"
@$(CC) $(LINK_FLAGS) $(filter %.o,$^) $(filter %.a,$^) $(1) -o $@
endef

$(BUILD)/cellbridge: $(call host_objects,$(CLI_SOURCES) $(COMMAND_SOURCES))
$(LIBDIR)/cellbridge-server: $(call host_objects,$(SERVER_SOURCES) $(COMMAND_SOURCES))
$(LIBDIR)/cellbridge-supervisor: $(call host_objects,$(SUPERVISOR_SOURCES))
$(LIBDIR)/cellbridge-server $(LIBDIR)/cellbridge-supervisor: $(HOST_ARCHIVE)
	$(call link,$(HOST_FLAGS) $(LIBRARIES))

# The shared libarchive loads libxml2 and ICU, which would add 3 ms to every command. The command
# line only copies folders and writes tar with it.
$(BUILD)/cellbridge: $(HOST_ARCHIVE)
	$(call link,$(HOST_FLAGS) -l:libarchive.a -l:libacl.so.1 $(LIBRARIES))

# The privileged program. Naming its libraries keeps any other from slipping in.
$(LIBDIR)/cellbridge-monitor: $(call host_objects,$(MONITOR_SOURCES)) $(HOST_ARCHIVE)
	$(call link,$(HOST_FLAGS) -ljansson -lseccomp -lnettle -lsodium -luuid -lm)

# Static, so that they start at once and in any root file system.
$(RUNTIME)/bin/init: $(call guest_objects,$(INIT_SOURCES)) $(GUEST_ARCHIVE)
$(RUNTIME)/bin/sudo: $(call guest_objects,$(SUDO_SOURCES)) $(GUEST_ARCHIVE)
$(RUNTIME)/bin/init $(RUNTIME)/bin/sudo:
	$(call link,-static -ljansson -lnettle -lsodium -luuid -lz -lm)

$(RUNTIME)/bin/driver: $(call guest_objects,$(DRIVER_SOURCES)) $(GUEST_ARCHIVE)
	$(call link,$(LIBRARIES))

$(KERNEL_MODULE): $(call guest_objects,$(PYTHON_SOURCES)) $(GUEST_ARCHIVE)
	$(call link,-shared $(LIBRARIES))

$(RUNTIME)/python/%.py: kernel/python/%.py
	@install -D -m 644 $< $@

$(LIBDIR)/recipes:
	@mkdir -p $(RUNTIME) && ln -sfnr templates $@

-include $(shell find $(BUILD)/host $(BUILD)/guest -name '*.d' 2>/dev/null)

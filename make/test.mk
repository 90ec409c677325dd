# Tests, fuzzing and benchmarks.

SANITIZED := $(BUILD)/sanitized
UNIT_TESTS := $(patsubst %.c,%,$(wildcard tests/unit/*_test.c))
FUZZERS := $(patsubst %.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_RUNS := $(FUZZERS:%=%.run)
FUZZ_SECONDS ?= 600
PYTEST = $(VENV)/bin/python -m pytest -q
# The tests mostly wait, and each file has bridges of its own.
IN_PARALLEL := --numprocesses 2 --dist loadfile
CELLBRIDGE_TEMPLATE_DIR ?= $(abspath $(BUILD))/templates
test test-this-host test-own-process test-gvisor bench: export CELLBRIDGE_BUILD = $(abspath $(BUILD))

.PHONY: test test-full test-this-host test-setup test-full-setup test-unit test-gvisor \
	test-own-process test-sanitized fuzz fuzzers $(FUZZ_RUNS) bench test-lock

# Other parts add what their tests need as prerequisites of these two.
test-setup: $(VENV)/.installed
test-full-setup: test-setup

test: all
	@scripts/install-packages test
	@$(MAKE) --no-print-directory test-setup test-unit
	$(PYTEST) $(IN_PARALLEL) -m 'not full'

# The other hosts are set up in the background, in the time that this host's tests leave idle.
# Every package comes first, as a later one would put the templates out of date again.
test-full: all
	@scripts/install-packages test fuzz browser packaging polyglot upgrade hosts images image-tests \
		desktop-build desktop gvisor deb
	@nice -n 19 $(MAKE) test-hosts-setup >$(BUILD)/hosts-setup.log 2>&1 & trap : INT; \
	$(MAKE) --no-print-directory test-this-host || { kill $$!; exit 1; }; \
	wait $$! || { tail -60 $(BUILD)/hosts-setup.log; exit 1; }
	@$(SUBMAKE) --output-sync=target test-hosts

# The fuzzers have a fixed seed here, so that a run that passed passes again.
test-this-host:
	@$(MAKE) --no-print-directory all-templates test-full-setup
	$(PYTEST) $(IN_PARALLEL) -m 'full and not own_process'
	@$(MAKE) --no-print-directory test-gvisor test-sanitized fuzzers
	@$(SUBMAKE) --output-sync=target test-own-process $(FUZZ_RUNS) FUZZ_SECONDS=3 FUZZ_ARGS=-seed=1

test-own-process:
	$(PYTEST) -m own_process

# What callers do in a sandbox. The other files are about the bridge, or start many of their own.
UNDER_GVISOR := $(patsubst %,tests/e2e/sdk/test_e2b_%.py,commands files lifecycle root run_code \
	volumes watch) $(patsubst %,tests/e2e/test_%.py,bash cells client disk endings \
	everyday_programs idle isolation javascript jupyter_gateway jupyter_zeromq languages limits mcp \
	mounts network output ports rich_results volumes)

test-gvisor: gvisor
	$(PYTEST) $(IN_PARALLEL) --isolation gvisor $(UNDER_GVISOR)

$(VENV)/.installed: tests/requirements.txt
	@echo "Installing the test tools and clients into $(VENV)"
	@$(PYTHON) -m venv $(VENV)
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-deps -r $<
	@touch $@

test-lock: $(VENV)/.installed
	$(VENV)/bin/uv pip compile --quiet --upgrade --universal --python-version 3.11 --no-header \
		--no-annotate tests/requirements.in -o tests/requirements.txt

# All of the product less its main functions, for unit tests and fuzzers to draw on.
$(BUILD)/host/libtested.a: $(call host_objects,$(filter-out %/main.c,$(LIB_SOURCES) \
	$(SHARED_SOURCES) $(COMMAND_SOURCES) $(CLI_SOURCES) $(SERVER_SOURCES) $(SUPERVISOR_SOURCES) $(MONITOR_SOURCES) \
	$(INIT_SOURCES) \
	$(CORE_SOURCES)))

$(BUILD)/tests/unit/%: $(BUILD)/host/tests/unit/%.o $(BUILD)/host/libtested.a
	$(call link,$(HOST_FLAGS) $(LIBRARIES) -lcmocka)

$(BUILD)/tests/fuzz/%: $(BUILD)/host/tests/fuzz/%.o $(BUILD)/host/libtested.a
	$(call link,$(HOST_FLAGS) -fsanitize=fuzzer $(LIBRARIES))

# It draws in the table of commands, which the linker makes only if it has a row.
$(BUILD)/tests/fuzz/notebook_file_fuzz: $(BUILD)/host/bridge/cli/manual.o

# `make test-unit UNIT_TESTS=tests/unit/buffer_test` runs one; FUZZERS does the same for `fuzz`.
test-unit:
	@$(SUBMAKE) BUILD=$(SANITIZED) SANITIZE=1 CFLAGS='-O1 -g' $(UNIT_TESTS:%=$(SANITIZED)/%)
	@set -e; for program in $(UNIT_TESTS:%=$(SANITIZED)/%); do $$program; done

test-sanitized:
	@$(SUBMAKE) BUILD=$(SANITIZED) SANITIZE=1 CFLAGS='-O1 -g' programs
	CELLBRIDGE_BUILD=$(abspath $(SANITIZED)) CELLBRIDGE_TEMPLATE_DIR=$(CELLBRIDGE_TEMPLATE_DIR) \
		$(PYTEST) $(IN_PARALLEL) -m 'not full and not unsanitized'

fuzz: fuzzers
	@$(SUBMAKE) $(FUZZ_RUNS)

fuzzers:
	@scripts/install-packages fuzz
	@$(SUBMAKE) BUILD=$(BUILD)/fuzz SANITIZE=1 CC=clang CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' \
		$(FUZZERS:%=$(BUILD)/fuzz/%)

$(FUZZ_RUNS): %.run:
	@program=$(BUILD)/fuzz/$*; echo "fuzz $$program"; mkdir -p $$program.corpus; \
	$$program -max_total_time=$(FUZZ_SECONDS) $(FUZZ_ARGS) -artifact_prefix=$$program. \
		$$program.corpus 2>$$program.log || { tail -60 $$program.log; exit 1; }

bench: all
	@scripts/install-packages images image-tests cluster
	@$(MAKE) --no-print-directory test-setup all-templates
	PYTHONPATH=tests/e2e:tests/cluster:clients/python/src \
		$(VENV)/bin/python tests/bench/run.py $(BENCH_ARGS)

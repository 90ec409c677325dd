# Tests on the hosts that users have: Debian 13, cgroup v2 with systemd, and a new Python.
# Each keeps what it installs under $(HOSTS), and passes TEST_ARGS to pytest.

HOSTS := $(BUILD)/hosts

.PHONY: test-hosts test-hosts-setup test-debian13 test-cgroup-v2 guest-image guest-setup \
	test-newest-python newest-python

test-hosts-setup: guest-image newest-python
test-hosts: test-cgroup-v2 test-newest-python

IMAGE := $(HOSTS)/debian13.img
IN_DEBIAN13 := tests/hosts/debian13 run $(IMAGE)

# Made anew when the lists change, so that a package that they lack is missed.
$(IMAGE).created: tests/hosts/debian13 scripts/packages/build.txt scripts/packages/template.txt
	@scripts/install-packages hosts
	@mkdir -p $(@D) && tests/hosts/debian13 create $(IMAGE)
	@touch $@

test-debian13: $(IMAGE).created
	$(IN_DEBIAN13) sh -c 'make demo && test -s build/demo/figure-1.png'

guest-image: test-debian13
	$(IN_DEBIAN13) make --no-print-directory guest-setup
	@$(IN_DEBIAN13) cat /vmlinuz >$(HOSTS)/vmlinuz

# Runs in the image. Templates come after the packages, which would put them out of date.
guest-setup:
	@INITRD=No scripts/install-packages guest deb
	@rm -f $(BUILD)/cellbridge_*.deb
	@$(MAKE) deb template

test-cgroup-v2: guest-image
	tests/hosts/boot $(IMAGE) $(HOSTS)/vmlinuz $(TEST_ARGS)

# The newest for which every pinned package has a wheel.
NEWEST_PYTHON := 3.14
NEWEST := $(HOSTS)/python-$(NEWEST_PYTHON)
KERNEL_TESTS := $(patsubst %,tests/e2e/test_%.py,kernel_alone cells zygote rich_results fork \
	data_analysis checkpoint_contents checkpoint_loading checkpoint_states)

newest-python test-newest-python: export CELLBRIDGE_BUILD = $(abspath $(BUILD))
newest-python test-newest-python: export CELLBRIDGE_TEMPLATE_DIR = $(abspath $(NEWEST))/templates

$(NEWEST)/bin/python3:
	@command -v micromamba >/dev/null || { \
		echo "The tests need micromamba on the PATH, to get Python $(NEWEST_PYTHON)." >&2; exit 1; }
	@micromamba create --quiet --yes --prefix $(abspath $(NEWEST)) --override-channels \
		--channel conda-forge python=$(NEWEST_PYTHON)

$(NEWEST)/venv/.installed: tests/requirements.txt | $(NEWEST)/bin/python3
	@$(NEWEST)/bin/python3 -m venv $(@D)
	@$(@D)/bin/pip install --quiet --disable-pip-version-check --no-deps --no-compile -r $<
	@touch $@

# The programs stay those built with the host's Python: one kernel module serves every version.
newest-python: programs $(NEWEST)/venv/.installed
	@$(BUILD)/cellbridge template build --python $(NEWEST)/bin/python3 base
	@$(BUILD)/cellbridge template build --python $(NEWEST)/bin/python3 data-analysis

test-newest-python: newest-python
	$(NEWEST)/venv/bin/python -m pytest -q -m 'not full' $(KERNEL_TESTS) $(TEST_ARGS)

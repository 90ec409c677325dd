# The heavy libraries whose objects the checkpoint tests save.

CHECKPOINT_LIBRARIES := $(BUILD)/checkpoint-libraries
TORCH_VENV := $(BUILD)/torch-venv

.PHONY: test-torch

test-full-setup: $(CHECKPOINT_LIBRARIES)/.installed

# They are added to the tests' own packages, which have numpy, pandas and scipy.
$(CHECKPOINT_LIBRARIES)/.installed: tests/checkpoint-libraries.txt | $(VENV)/.installed
	@rm -rf $(@D)
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-deps --target $(@D) -r $<
	@touch $@

# torch takes gigabytes, so test-full leaves it out. TORCH_PYTHON may name a Python that has it.
TORCH_PYTHON ?= $(TORCH_VENV)/bin/python
test-torch: programs $(TORCH_PYTHON)
	$(TORCH_PYTHON) -m pytest -q tests/e2e/torch_checkpoints.py

$(TORCH_VENV)/bin/python:
	$(PYTHON) -m venv $(TORCH_VENV)
	$(TORCH_VENV)/bin/pip install --quiet -r templates/common/requirements.txt \
		jupyter_client numpy pytest pytest-timeout torch

# Sources are found by folder. make/*.mk hold the rules of each part.

VERSION := 0.3.0
BUILD ?= build
VENV ?= $(BUILD)/venv
# The interpreter that the templates copy and the tests run on.
PYTHON ?= /usr/bin/python3

LIBDIR := $(BUILD)/lib/cellbridge
RUNTIME := $(LIBDIR)/runtime
SUBMAKE = $(MAKE) --no-print-directory -j$(shell nproc)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all setup demo serve clean

include make/compile.mk
include $(filter-out make/compile.mk,$(wildcard make/*.mk))

all: setup
	@$(SUBMAKE) programs
	@$(SUBMAKE) template console-libraries

setup:
	@scripts/install-packages build template

# It shows no console, so it does without its libraries.
demo: setup
	@$(SUBMAKE) template
	@$(MAKE) --no-print-directory run-demo

serve: all
	$(BUILD)/cellbridge serve

# Built templates stay: stored sandboxes need the version that they were made from.
clean:
	rm -rf $(filter-out $(BUILD)/templates,$(wildcard $(BUILD)/*))

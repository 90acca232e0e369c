# `make` builds the command and the library. Other targets live in make/, one subject a file.
VERSION := 0.2.0
BUILD ?= build
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g

MAKEFLAGS += --no-builtin-rules
# No test or benchmark asks a real server for symbols.
unexport DEBUGINFOD_URLS HEAPSIP_SYMBOLS
.DELETE_ON_ERROR:
.SECONDARY:

WARNINGS := -Wall -Wextra $(if $(CI),-Werror)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -DHS_VERSION='"$(VERSION)"'
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -ffile-prefix-map=$(CURDIR)=. -MMD -MP
files = $(sort $(shell find $(wildcard $1) -type f -name '$2' -not -path '*/node_modules/*'))
objects = $(patsubst %,$(BUILD)/objects/%.o,$(basename $1))

COMMAND := $(BUILD)/bin/heapsip
LIBRARY := $(BUILD)/lib/libheapsip.so

.PHONY: all clean deps deps-build deps-check
all: $(COMMAND) $(LIBRARY)

deps-build:
	scripts/deps scripts/packages-build.txt
deps-check:
	scripts/deps scripts/packages-build.txt scripts/packages-check.txt
deps:
	scripts/deps scripts/packages-build.txt scripts/packages-check.txt scripts/packages-portable.txt \
		scripts/packages-test.txt
	$(MAKE) --no-print-directory $(NODE_MODULES)
clean:
	rm -rf $(BUILD)

# These come first because the others use their variables.
FOUNDATIONS := make/profiler.mk make/exporter.mk make/test.mk make/lint.mk
include $(FOUNDATIONS) $(filter-out $(FOUNDATIONS),$(sort $(wildcard make/*.mk)))
-include $(if $(wildcard $(BUILD)/objects),$(call files,$(BUILD)/objects,*.d))

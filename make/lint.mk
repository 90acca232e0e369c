# `make lint` checks all code; `make format` mends the layout of C and C++.
# `make build/lint/PATH.ok` runs clang-tidy on one file. Other files of make/ add prerequisites to `lint`.
CODE_FOLDERS := profiler exporter tools include tests benchmarks examples
C_FILES := $(call files,$(CODE_FOLDERS),*.c) $(call files,$(CODE_FOLDERS),*.cc)
# A release's header stays as it was.
HEADERS := $(filter-out tests/released/%,$(call files,$(CODE_FOLDERS),*.h))
SHELL_FILES = $(shell grep -rlE --exclude-dir=node_modules '^.!/(usr/bin/env (bash|bats)|bin/sh)' .ci scripts $(wildcard $(CODE_FOLDERS))) \
	$(call files,$(CODE_FOLDERS),*.bash)
# The plugins of tests/hosts/ need the last folder and the definition.
TIDY_FLAGS = -D_GNU_SOURCE -I. -Iinclude -Itests/hosts -DFRAME_BYTES=256 -Wall -Wextra
# clang-tidy 14 ignores g_autofree, and would call each such block a leak. LeakSanitizer checks those.
TIDY_FLAGS += $(foreach name,g_malloc g_malloc0 g_malloc_n g_malloc0_n g_realloc g_realloc_n g_free,-D$(name)=$(name)_unmodelled)

.PHONY: lint lint-format lint-tidy lint-shell lint-python lint-layers format
lint: lint-format lint-tidy lint-shell lint-python lint-layers
lint-format:
	@clang-format --dry-run --Werror $(C_FILES) $(HEADERS)
lint-tidy: $(C_FILES:%=$(BUILD)/lint/%.ok)
lint-shell:
	@shellcheck -x -P SCRIPTDIR $(sort $(SHELL_FILES))
lint-python:
	@/usr/bin/python3 -m flake8 $(wildcard $(CODE_FOLDERS)) $(shell grep -rl --exclude-dir=node_modules '^.!/usr/bin/python3' scripts $(wildcard $(CODE_FOLDERS)))
lint-layers:
	@scripts/check-layers
format:
	@clang-format -i $(C_FILES) $(HEADERS)

# A port's files are checked as its own CPU would compile them.
port_of = $(if $(findstring /arch/,$1),$(notdir $(patsubst %/,%,$(dir $1))))
port_flags = $(if $1,--target=$1-linux-gnu $(subst /$(ARCH)/,/$1/,$(LANGUAGE)),$(LANGUAGE))

$(BUILD)/lint/%.c.ok: %.c .clang-tidy $(HEADERS) | $(GENERATED_HEADERS)
	@clang-tidy --quiet $< -- $(call port_flags,$(call port_of,$<)) $(TIDY_FLAGS) $(EXPORTER_FLAGS) -fno-caret-diagnostics
	@mkdir -p $(@D) && touch $@
$(BUILD)/lint/%.cc.ok: %.cc .clang-tidy $(HEADERS)
	@clang-tidy --quiet $< -- -std=gnu++17 -fsized-deallocation $(TIDY_FLAGS) -fno-caret-diagnostics
	@mkdir -p $(@D) && touch $@

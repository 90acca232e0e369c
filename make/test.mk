# `make test`: tests/*.bats, and the cmocka programs (tests/unit/*_test.c), plain and under sanitizers.
# TESTS names the files to run instead, and ONLY is a pattern for the names of .bats tests.
# `make check`: the cmocka programs and one story. It needs no root, and only the packages of `make deps-check`.
# Each tests/programs/NAME.c or NAME.cc becomes $(BUILD)/tests/programs/NAME, and libNAME.c becomes libNAME.so.
# Other files of make/ add prerequisites to `test-programs`.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))
UNIT_SUPPORT := $(call objects,$(filter-out %_test.c,$(wildcard tests/unit/*.c)))
PROGRAM_NAMES := $(basename $(wildcard tests/programs/*.c tests/programs/*.cc))
TEST_PROGRAMS := $(foreach name,$(PROGRAM_NAMES),$(BUILD)/$(name)$(if $(filter tests/programs/lib%,$(name)),.so))
PROGRAM_HEADERS := $(wildcard tests/programs/*.h include/*.h)
PROGRAM_FLAGS := -O2 -g -D_GNU_SOURCE -I. -Iinclude $(WARNINGS) -pthread -fno-builtin -fno-optimize-sibling-calls
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

TESTS ?= $(wildcard tests/*.bats) $(UNIT_TESTS) $(UNIT_TESTS:$(BUILD)/%=$(BUILD)/sanitized/%)
RUN_TESTS = BUILD=$(abspath $(BUILD)) tests/run $(if $(ONLY),--only '$(ONLY)')
# Builds on every core, unless the caller has chosen a number of jobs.
PARALLEL_MAKE = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: check test test-programs unit-tests sanitized-unit-tests
check:
	+$(PARALLEL_MAKE) all unit-tests $(BUILD)/examples/shop
	$(RUN_TESTS) tests/story.bats $(UNIT_TESTS)
test:
	+$(PARALLEL_MAKE) all test-programs unit-tests $(if $(filter $(BUILD)/sanitized/%,$(TESTS)),sanitized-unit-tests)
	$(RUN_TESTS) $(TESTS)
test-programs: $(TEST_PROGRAMS)
unit-tests: $(UNIT_TESTS)
sanitized-unit-tests:
	$(MAKE) BUILD=$(BUILD)/sanitized CC=clang CFLAGS='$(SANITIZERS)' unit-tests

$(BUILD)/tests/unit/%_test: $(BUILD)/objects/tests/unit/%_test.o $(UNIT_SUPPORT) $(EXPORTER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(EXPORTER_LIBRARIES) -lcmocka

$(BUILD)/tests/programs/%: tests/programs/%.c $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(PROGRAM_FLAGS) -o $@ $< $(LDLIBS)
$(BUILD)/tests/programs/%: tests/programs/%.cc $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 $(PROGRAM_FLAGS) -o $@ $< $(LDLIBS)
$(BUILD)/tests/programs/%.so: tests/programs/%.c $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(PROGRAM_FLAGS) -shared -fPIC -o $@ $< $(LDLIBS)
$(BUILD)/tests/programs/%.so: tests/programs/%.cc $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 $(PROGRAM_FLAGS) -shared -fPIC -o $@ $< $(LDLIBS)

# Test programs that need more than the rules above.
include $(wildcard tests/programs/*.mk)

# The programs of the library's own tests.
TEST_BIN := $(BUILD)/tests/programs
test-programs: library-test-programs
.PHONY: library-test-programs hosts
library-test-programs: hosts $(addprefix $(TEST_BIN)/,entry_points libnew_plugin.so libawait_attach.so liblayered_allocator.so estimates \
	frames shifting_frames libframes_plugin.so libframes_plugin_two.so families bounds interface interface_fixed \
	libheapsip_checked.so libheapsip_refused.so table_stress families_sanitized)

hosts:
	+$(MAKE) -f tests/hosts/Makefile BUILD=$(abspath $(BUILD))/tests/hosts CFLAGS='-O2 -g' CXXFLAGS='-O2 -g'

$(TEST_BIN)/entry_points: PROGRAM_FLAGS += -fsized-deallocation
$(TEST_BIN)/libframes_plugin_two.so: tests/programs/libframes_plugin.c
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -DNAME=leaf_of_plugin_two -DPLUGIN_FRAME=3000 -shared -fPIC -o $@ $<
$(TEST_BIN)/interface_fixed: tests/programs/interface.c $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -fno-pie -no-pie -o $@ $<
$(TEST_BIN)/families_sanitized: tests/programs/families.c $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	gcc $(PROGRAM_FLAGS) -fsanitize=thread -o $@ $<

$(TEST_BIN)/libheapsip_checked.so: tests/library/unwind_oracle.c $(PROFILER_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(PROFILER_FLAGS) -shared -Wl,-z,now -o $@ $^

$(TEST_BIN)/libheapsip_refused.so: tests/library/refusals.c $(PROFILER_SOURCES) $(call files,profiler tests/library,*.h)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(PROFILER_FLAGS) -UHS_CPU_HEADER -DHS_CPU_HEADER='"tests/library/refusing_cpu.h"' \
		-DREAL_CPU_HEADER='"$(CPU_FOLDER)/cpu.h"' -shared -Wl,-z,now -o $@ $(filter-out %.h,$^)

STRESSED := $(wildcard $(CPU_FOLDER)/*.c profiler/os/*.c profiler/table/*.c profiler/ledger/*.c profiler/unwind/*.c) \
	$(wildcard profiler/sample/*.c)
$(TEST_BIN)/table_stress: tests/library/table_stress.c $(STRESSED) $(call files,profiler,*.h)
	@mkdir -p $(@D)
	clang $(LANGUAGE) $(WARNINGS) -O1 -g -fsanitize=thread -o $@ $(filter %.c,$^)

$(BUILD)/tests/unit/arithmetic_test: $(BUILD)/objects/profiler/sample/arithmetic.o
$(BUILD)/tests/unit/detour_test: $(call objects,$(wildcard $(CPU_FOLDER)/de*.c))

.PHONY: test-hosts
test-hosts: all hosts
	HOST_ROUNDS=10 BUILD=$(abspath $(BUILD)) bats tests/hosts.bats

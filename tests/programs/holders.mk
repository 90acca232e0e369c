# The programs that `heapsip holders` is tried on, in the other ways that they can be linked and written.
HOLDERS_PROGRAMS := $(BUILD)/tests/programs/holders
test-programs: holders-programs
.PHONY: holders-programs
holders-programs: $(addprefix $(HOLDERS_PROGRAMS)_,roots roots_fixed owners containers padding heaps heaps_static sparse waits gc gc_static rust fibers classes) \
	$(BUILD)/tests/programs/libholders_plugin.so

$(HOLDERS_PROGRAMS)_gc: LDLIBS := -lgc
$(HOLDERS_PROGRAMS)_gc_static: tests/programs/holders_gc.c $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(PROGRAM_FLAGS) -o $@ $< -l:libgc.a
$(HOLDERS_PROGRAMS)_heaps_static: tests/programs/holders_heaps.c $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(PROGRAM_FLAGS) -static -o $@ $<
$(HOLDERS_PROGRAMS)_roots_fixed: tests/programs/holders_roots.cc $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 $(PROGRAM_FLAGS) -fno-pie -no-pie -o $@ $<
$(HOLDERS_PROGRAMS)_rust: tests/programs/holders_rust.rs
	@mkdir -p $(@D)
	MAKEFLAGS= rustc -D warnings -O -g -o $@ $<
$(HOLDERS_PROGRAMS)_classes: CRYSTAL_FLAGS := --debug
$(HOLDERS_PROGRAMS)_fibers $(HOLDERS_PROGRAMS)_classes: $(BUILD)/%: %.cr
	@mkdir -p $(@D)
	CRYSTAL_CACHE_DIR=$(abspath $(@D))/cache/$(@F) crystal build $(CRYSTAL_FLAGS) -o $@ $<

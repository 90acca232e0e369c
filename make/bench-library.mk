# The programs of benchmarks/programs/ that measure libheapsip.so and its peers.
bench-programs: $(addprefix $(BUILD)/benchmarks/,pairs calls bit_filters lifecycle libforward.so libtcmalloc_dump.so)

$(addprefix $(BUILD)/benchmarks/,pairs bit_filters lifecycle): $(BUILD)/benchmarks/%: benchmarks/programs/%.c
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -o $@ $<
$(BUILD)/benchmarks/calls: benchmarks/programs/calls.cc
	@mkdir -p $(@D)
	$(CXX) -O2 $(WARNINGS) -fno-builtin -fsized-deallocation -o $@ $<
$(BUILD)/benchmarks/libforward.so: benchmarks/programs/libforward.c
	@mkdir -p $(@D)
	$(CC) -O2 $(WARNINGS) -shared -fPIC -fno-plt -o $@ $<
$(BUILD)/benchmarks/libtcmalloc_dump.so: benchmarks/programs/libtcmalloc_dump.cc
	@mkdir -p $(@D)
	$(CXX) -O2 $(WARNINGS) -shared -fPIC -o $@ $< -ltcmalloc

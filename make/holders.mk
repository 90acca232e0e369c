# The heap that benchmarks/holders.bench asks about.
bench-programs: $(BUILD)/benchmarks/big_heap

$(BUILD)/benchmarks/big_heap: benchmarks/programs/big_heap.c
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -o $@ $<

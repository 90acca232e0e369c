# The program of benchmarks/symbols.bench.
bench-programs: $(BUILD)/benchmarks/symbols

$(BUILD)/benchmarks/symbols: $(BUILD)/objects/benchmarks/programs/symbols.o $(EXPORTER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(EXPORTER_LIBRARIES)

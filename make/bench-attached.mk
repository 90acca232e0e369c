# benchmarks/attached.bench attaches as the tests do.
bench-programs: $(BUILD)/tests/programs/liblate.so

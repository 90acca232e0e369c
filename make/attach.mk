# `heapsip attach`. This is the long version of the soak in tests/attach_safety.bats.
.PHONY: test-attach
test-attach: all $(BUILD)/tests/programs/attach_hosts
	$(WITH_PUPPET) /usr/bin/python3 tests/support/attach_soak.py 1000

# The service of benchmarks/attach.bench.
bench-programs: $(BUILD)/benchmarks/tickers
$(BUILD)/benchmarks/tickers: benchmarks/programs/tickers.c
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -o $@ $<

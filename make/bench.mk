# `make bench` runs each executable benchmarks/NAME.bench in turn, and `make bench BENCH=NAME` runs one.
# Other files of make/ add prerequisites to `bench-programs`.
BENCH ?= *

.PHONY: bench bench-programs
bench-programs:
bench: all bench-programs
	@status=0; for benchmark in $(sort $(wildcard benchmarks/$(BENCH).bench)); do \
		echo "== $$benchmark"; BUILD=$(abspath $(BUILD)) $$benchmark || status=1; \
	done; exit $$status

# The program of benchmarks/reading.bench.
bench-programs: $(BUILD)/benchmarks/profiles
$(BUILD)/benchmarks/profiles: $(call objects,benchmarks/programs/profiles.c tests/unit/simulation.c) $(EXPORTER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $^ $(EXPORTER_LIBRARIES)

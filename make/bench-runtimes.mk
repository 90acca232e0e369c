# The programs of benchmarks/runtimes.bench. CRYSTAL_STATIC is in tests/programs/runtimes.mk.
bench-programs: $(addprefix $(BUILD)/benchmarks/,crystal_work crystal_work_static erlang_work.beam mapping_storm)

$(BUILD)/benchmarks/crystal_work: benchmarks/programs/crystal_work.cr
	@mkdir -p $(@D)
	CRYSTAL_CACHE_DIR=$(abspath $(@D))/cache/$(@F) crystal build --release -o $@ $<
$(BUILD)/benchmarks/crystal_work_static: benchmarks/programs/crystal_work.cr
	$(CRYSTAL_STATIC) --release -o $@ $<
$(BUILD)/benchmarks/erlang_work.beam: benchmarks/programs/erlang_work.erl
	@mkdir -p $(@D)
	erlc -Werror -o $(@D) $<
$(BUILD)/benchmarks/mapping_storm: benchmarks/programs/mapping_storm.c
	@mkdir -p $(@D)
	$(CC) $(PROGRAM_FLAGS) -o $@ $<

test-programs: $(BUILD)/tests/programs/puppet_static
$(BUILD)/tests/programs/puppet_static: tests/programs/puppet.c $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(PROGRAM_FLAGS) -static-pie -o $@ $<
# Optimised, `branch` would have one call and not two.
$(BUILD)/tests/programs/puppet: PROGRAM_FLAGS += -O0

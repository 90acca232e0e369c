test-programs: $(BUILD)/tests/programs/resident_cases_stripped
$(BUILD)/tests/programs/resident_cases_stripped: tests/programs/resident_cases.c $(PROGRAM_HEADERS)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(PROGRAM_FLAGS) -s -o $@ $< $$($(CC) -print-file-name=libjemalloc_pic.a) -lm

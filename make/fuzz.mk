# `make fuzz` runs each tests/fuzz/NAME_fuzz.c for FUZZ_SECONDS under libFuzzer, ASan and UBSan; `make fuzz-NAME` runs one.
# A target starts from the files in tests/fuzz/seeds/NAME/ and the words in tests/fuzz/NAME.dict, where it has them.
# Inputs that were kept, and any that failed, are left in $(BUILD)/fuzz/.
FUZZ_SECONDS ?= 30
FUZZ_OPTIONS ?= -max_total_time=$(FUZZ_SECONDS)
FUZZ_NAMES := $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_MAKE = $(MAKE) BUILD=$(FUZZ_BUILD) CC=clang CFLAGS='$(SANITIZERS) -fsanitize=fuzzer-no-link'

.PHONY: fuzz fuzz-briefly fuzz-exporter $(FUZZ_NAMES:%=fuzz-%)
fuzz: $(FUZZ_NAMES:%=fuzz-%)
# For CI: a fixed seed and a fixed number of inputs, whatever the machine's speed.
fuzz-briefly:
	rm -rf $(FUZZ_BUILD)/corpus
	$(MAKE) fuzz FUZZ_OPTIONS='-seed=1 -runs=10000'

fuzz-exporter:
	+$(FUZZ_MAKE) $(FUZZ_BUILD)/objects/libexporter.a
$(FUZZ_NAMES:%=fuzz-%): fuzz-%: fuzz-exporter
	+$(FUZZ_MAKE) $(FUZZ_BUILD)/tests/fuzz/$*_fuzz
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	G_SLICE=always-malloc G_DEBUG=fatal-warnings $(FUZZ_BUILD)/tests/fuzz/$*_fuzz $(FUZZ_OPTIONS) -timeout=60 \
		-artifact_prefix=$(FUZZ_BUILD)/$*- $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		$(FUZZ_BUILD)/corpus/$* $(wildcard tests/fuzz/seeds/$*) >$(FUZZ_BUILD)/$*.log 2>&1 \
		|| { tail -n 60 $(FUZZ_BUILD)/$*.log; exit 1; }
	@echo "$*: $$(grep '^Done' $(FUZZ_BUILD)/$*.log)"

$(BUILD)/tests/fuzz/%_fuzz: $(BUILD)/objects/tests/fuzz/%_fuzz.o $(EXPORTER)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(EXPORTER_LIBRARIES)

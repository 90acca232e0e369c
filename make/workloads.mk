# The leaking programs of tests/workloads/. Scripts run from where they are.
WORKLOADS := $(BUILD)/tests/workloads
WORKLOAD_NAMES := holders warmup_vs_leak mmap_growth gc_list gc_list_static session_leak session_leak_release \
	render_oom binary_hold.beam
WORKLOAD_FLAGS := -O2 -g $(WARNINGS) -pthread
CRYSTAL = CRYSTAL_CACHE_DIR=$(abspath $(WORKLOADS))/cache/$(@F) crystal build

.PHONY: workloads
test-programs: workloads
workloads: $(addprefix $(WORKLOADS)/,$(WORKLOAD_NAMES))

$(WORKLOADS)/gc_list: LDLIBS := -lgc
$(WORKLOADS)/%: tests/workloads/%.c tests/workloads/pace.h | $(WORKLOADS)
	$(CC) $(WORKLOAD_FLAGS) -o $@ $< $(LDLIBS)
$(WORKLOADS)/gc_list_static: tests/workloads/gc_list.c tests/workloads/pace.h | $(WORKLOADS)
	$(CC) $(WORKLOAD_FLAGS) -o $@ $< -l:libgc.a
$(WORKLOADS)/%: tests/workloads/%.cc tests/workloads/pace.h | $(WORKLOADS)
	$(CXX) -std=c++17 $(WORKLOAD_FLAGS) -o $@ $<
$(WORKLOADS)/%: tests/workloads/%.cr | $(WORKLOADS)
	$(CRYSTAL) -o $@ $<
$(WORKLOADS)/%_release: tests/workloads/%.cr | $(WORKLOADS)
	$(CRYSTAL) --release -o $@ $<
$(WORKLOADS)/%.beam: tests/workloads/%.erl | $(WORKLOADS)
	erlc -o $(@D) $<
$(WORKLOADS):
	mkdir -p $@

# The programs of tests/libgc.bats and tests/rust.bats that need more than the usual rules.
RUNTIME_BIN := $(BUILD)/tests/programs
test-programs: runtime-programs
.PHONY: runtime-programs
runtime-programs: $(addprefix $(RUNTIME_BIN)/,gc_cases gc_cases_static mapping_cases \
	rust_story_debug rust_story_release session_leak_static jemalloc_inside jemalloc_prefixed)

$(RUNTIME_BIN)/gc_cases: LDLIBS := -lgc
$(RUNTIME_BIN)/gc_cases_static: tests/programs/gc_cases.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(PROGRAM_FLAGS) -fno-pie -no-pie -o $@ $< -l:libgc.a
$(RUNTIME_BIN)/rust_story_%: tests/programs/rust_story.rs
	@mkdir -p $(@D)
	MAKEFLAGS= /usr/bin/rustc -D warnings -g $(if $(filter release,$*),-O) -o $@ $<

# jemalloc linked in, under its own names, and under a prefix as in Redis.
JEMALLOC_ARCHIVE = $$($(CC) -print-file-name=libjemalloc_pic.a)
JEMALLOC_NAMES := malloc calloc realloc free posix_memalign aligned_alloc memalign valloc mallocx rallocx dallocx sdallocx
$(RUNTIME_BIN)/jemalloc_inside: tests/workloads/warmup_vs_leak.c
	@mkdir -p $(@D)
	$(CC) -O2 -g -pthread -o $@ $< $(JEMALLOC_ARCHIVE) -lm
$(RUNTIME_BIN)/jemalloc_prefixed: tests/workloads/warmup_vs_leak.c
	@mkdir -p $(@D)
	$(CC) -O2 -g -r -nostdlib -o $@.o $< $(JEMALLOC_ARCHIVE)
	objcopy $(foreach name,$(JEMALLOC_NAMES),--redefine-sym $(name)=je_$(name)) $@.o
	$(CC) -pthread -o $@ $@.o -lm

# Linked as Crystal's own release does it, which has only libgc.a.
CRYSTAL_STATIC = mkdir -p $@.libraries && ln -sf $$($(CC) -print-file-name=libgc.a) $@.libraries/ && \
	CRYSTAL_CACHE_DIR=$(abspath $(@D))/cache/$(@F) crystal build --link-flags -L$(abspath $@.libraries)
$(RUNTIME_BIN)/session_leak_static: tests/workloads/session_leak.cr
	$(CRYSTAL_STATIC) -o $@ $<

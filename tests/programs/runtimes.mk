# The programs of tests/libgc.bats, tests/erlang.bats and tests/rust.bats that need more than the usual rules.
RUNTIME_BIN := $(BUILD)/tests/programs
test-programs: runtime-programs
.PHONY: runtime-programs
runtime-programs: $(addprefix $(RUNTIME_BIN)/,gc_cases gc_cases_static mapping_cases erlang_stories.beam \
	rust_story_debug rust_story_release session_leak_static)

$(RUNTIME_BIN)/gc_cases: LDLIBS := -lgc
$(RUNTIME_BIN)/gc_cases_static: tests/programs/gc_cases.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(PROGRAM_FLAGS) -fno-pie -no-pie -o $@ $< -l:libgc.a
$(RUNTIME_BIN)/erlang_stories.beam: tests/programs/erlang_stories.erl
	@mkdir -p $(@D)
	erlc -Werror -o $(@D) $<
$(RUNTIME_BIN)/rust_story_%: tests/programs/rust_story.rs
	@mkdir -p $(@D)
	MAKEFLAGS= /usr/bin/rustc -D warnings -g $(if $(filter release,$*),-O) -o $@ $<

# Linked as Crystal's own release does it, which has only libgc.a.
CRYSTAL_STATIC = mkdir -p $@.libraries && ln -sf $$($(CC) -print-file-name=libgc.a) $@.libraries/ && \
	CRYSTAL_CACHE_DIR=$(abspath $(@D))/cache/$(@F) crystal build --link-flags -L$(abspath $@.libraries)
$(RUNTIME_BIN)/session_leak_static: tests/workloads/session_leak.cr
	$(CRYSTAL_STATIC) -o $@ $<

#!/usr/bin/env bats
# The newest mimalloc and tcmalloc, from conda-forge.
load ../support/common
load ../support/library
load ../support/allocators
load ../support/systems

check_allocator() {
    counts_own_interface "$1"
    hooks_all_exports "$1"
}

# bats test_tags=ci
@test "mimalloc 3: every entry point is hooked, and counts its block once" {
    check_allocator "$(conda_environment mimalloc=3)/lib/libmimalloc.so"
}

@test "the newest tcmalloc: every entry point is hooked, and counts its block once" {
    check_allocator "$(conda_environment gperftools)/lib/libtcmalloc.so"
}

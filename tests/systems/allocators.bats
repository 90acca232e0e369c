#!/usr/bin/env bats
# The newest mimalloc and tcmalloc, from conda-forge.
load ../support/common
load ../support/library
load ../support/allocators
load ../support/systems
load ../support/late

check_allocator() {
    counts_own_interface "$1"
    hooks_all_exports "$1"
}

# bats test_tags=ci
@test "mimalloc 3: every entry point is hooked, and counts its block once" {
    check_allocator "$(conda_environment mimalloc=3)/lib/libmimalloc.so"
}

@test "the newest mimalloc and tcmalloc can be hooked by a library that is loaded late" {
    use_late_library "$LIBRARY"
    for allocator in "$(conda_environment mimalloc=3)/lib/libmimalloc.so" "$(conda_environment gperftools)/lib/libtcmalloc.so"; do
        LD_PRELOAD=$allocator record_late --sample-bytes 1 -- "$PROGRAMS/own_interfaces" >kept
        # The allocator's own calls count too, as for the records of a new heap.
        (($(cumulative keeps_one_block "$(finals)") >= $(<kept)))
        equal "$(total --focus 'must_be_freed|fill_and_destroy_heap' --ignore dlsym "$(finals)")" 0
        run -1 grep "cannot be hooked" <(heapsip top "$(finals)")
    done
}

@test "the newest tcmalloc: every entry point is hooked, and counts its block once" {
    check_allocator "$(conda_environment gperftools)/lib/libtcmalloc.so"
}

#!/usr/bin/env bats
# The library stays within its memory, its room and its share of the CPU, and the totals stay true.
load support/common
load support/library

@test "memory in the host stays flat and under 4 MiB through 400,000 stacks and 4,000 threads" {
    local without with
    without=$("$PROGRAMS/bounds" soak | tail -n 1)
    mapfile -t with < <(record --sample-bytes 4K -- "$PROGRAMS/bounds" soak)
    echo "KiB without: $without, with: ${with[*]}"
    ((with[3] - without < 4096 && with[3] - with[0] < 512))
    equal "$(cumulative late_leak "$(finals)")" $((100 * MIB))
    within "$(total --type alloc_space "$(finals)")" $((400000 * 102400 + 100 * MIB)) 0.1
    (($(fact evicted_stacks "$(finals)") > 0))
}

@test "with 8 GiB live, memory in the host is under 4 MiB plus 0.1%" {
    local without with
    without=$("$PROGRAMS/bounds" large-heap)
    with=$(record -- "$PROGRAMS/bounds" large-heap)
    echo "KiB without: $without, with: $with"
    ((with - without < 4096 + 8192))
    within "$(cumulative keep_one "$(finals)")" $((8192 * MIB)) 3
}

# RLIMIT_FSIZE shrinks the ledger, which brings its limits within reach.
@test "when room for samples runs out, gaps widen and the total stays true" {
    record --sample-bytes 1 -- prlimit --fsize=$((4 * MIB)) "$PROGRAMS/bounds" many-blocks
    within "$(cumulative many_blocks "$(finals bounds)")" 100000000 5
    (($(fact widest_sample_bytes "$(finals bounds)") > 1))
    equal "$(fact lost_samples "$(finals bounds)")" 0
}

@test "when room for stacks runs out, the total stays exact and the profile says so" {
    record --sample-bytes 1 -- prlimit --fsize=$((2 * MIB)) "$PROGRAMS/bounds" many-stacks
    local named others
    named=$(cumulative keep_small "$(finals bounds)")
    others=$(cumulative '[other stacks]' "$(finals bounds)")
    ((named > 0 && others > 0))
    equal $((named + others)) 500000
}

# At least 3,000 samples are taken after the gaps widen: 10% is over five standard deviations.
@test "under an allocation storm the budget widens the gaps, without bias" {
    local truth
    truth=$(record -- "$PROGRAMS/bounds" storm)
    (($(fact widest_sample_bytes "$(finals)") > 2 * 524288))
    within "$(cumulative churn_once --type alloc_space "$(finals)")" "$truth" 10
}

@test "a chosen interval stays as it is under a storm" {
    record --sample-bytes 512K -- "$PROGRAMS/bounds" storm
    equal "$(fact widest_sample_bytes "$(finals)")" 524288
}

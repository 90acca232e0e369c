#!/usr/bin/env bats
# The estimates are true. All runs are seeded.
load support/common
load support/library

@test "over 1,000 runs the means are within 1%, and 95% intervals hold the truth 93 to 97% of the time" {
    record --sample-bytes 16K -- "$PROGRAMS/estimates" sites
    "$PYTHON" "$ROOT/tests/library/coverage.py" out/*/*.final.pb.gz | tee result.json
    jq -e '.runs == 1000 and all(.sites[]; .mean > 0.99 and .mean < 1.01 and .held >= 0.93 and .held <= 0.97)' result.json
}

@test "threads that live for an eighth of an interval do not skew the estimate" {
    record --sample-bytes 16K -- "$PROGRAMS/estimates" short-threads
    within "$(cumulative short_life "$(finals)")" 80000000 4
}

@test "a loop with the sampler's own period does not skew the estimate" {
    record --sample-bytes 16K -- "$PROGRAMS/estimates" same-period
    within "$(cumulative one_part --type alloc_space "$(finals)")" $((500000 * 2048)) 1
    within "$(cumulative seven_parts --type alloc_space "$(finals)")" $((500000 * 14336)) 1
    within "$(cumulative one_part --type alloc_objects "$(finals)")" 500000 1
    equal "$(cumulative one_part "$(finals)")" 0
}

@test "--sample-bytes 1 is exact, down to empty blocks" {
    record --sample-bytes 1 -- "$PROGRAMS/estimates" exact
    equal "$(heapsip top --json "$(finals)" | jq -c '.rows[] | select(.function == "tiny_blocks") | [.cumulative, .low, .high]')" \
        '[3200000,3200000,3200000]'
    equal "$(cumulative mixed_sizes "$(finals)")" 4647200
    equal "$(cumulative empty_blocks --type inuse_objects "$(finals)")" 7
}

@test "blocks that other threads free leave the profile" {
    record --sample-bytes 1 -- "$PROGRAMS/estimates" hand-over
    equal "$(cumulative produce "$(finals)")" 2000000
    equal "$(cumulative produce --type alloc_space "$(finals)")" 20000000
}

@test "the lock-free tables pass ThreadSanitizer, and their totals add up" {
    setarch -R "$PROGRAMS/table_stress"
}

#!/usr/bin/env bats
# A storm widens the interval within a bound, and blinds us to nothing else.
load support/common
load support/library

# The 300 MB that `storms` leaks after its storm are 570 samples at the usual interval: 21% is five standard deviations.
# A thread's first gap may still be of 2 MiB, but an interval of even twice the usual would be wider than 60 MB.
sees_the_later_leak() {
    record -- "$PROGRAMS/storms" "$1"
    heapsip top --json "$(finals)" | jq -c '.rows[] | select(.function == "leak")' | tee row.json
    within "$(jq .cumulative row.json)" 300000000 21
    jq -e '.high - .low < 60e6' row.json
    within "$(fact peak "$(finals)")" 300000000 21
    WIDEST=$(fact widest_sample_bytes "$(finals)")
}

@test "after a storm of large blocks, every thread is back at the usual interval" {
    sees_the_later_leak blocks
    ((WIDEST > 8 * MIB && WIDEST <= 128 * MIB))
}

@test "so it is after a storm of realloc" {
    sees_the_later_leak resizes
    ((WIDEST > MIB && WIDEST <= 128 * MIB))
}

@test "storms of mappings and of a JIT's protections leave the heap's interval alone" {
    for kind in mappings protections; do
        rm -rf out
        sees_the_later_leak $kind
        equal "$WIDEST" 524288
        (($(fact widest_mapping_bytes out/*/mmap/*.final.pb.gz) >= 524288))
    done
}

@test "blocks that every interval would sample widen nothing" {
    record -- "$PROGRAMS/storms" huge-blocks
    equal "$(fact widest_sample_bytes "$(finals)")" 524288
}

interval_is() {
    [[ $(heapsip ps --json --ledgers ledgers | jq '.. | .sample_bytes? // empty') == "$1" ]]
}

# shellcheck disable=SC2094 # The input waits for the output.
@test "an idle host shows the usual interval again, and no lucky sample was its peak" {
    {
        eventually grep -qs calm printed
        eventually interval_is 524288 && touch narrowed
    } | record -- "$PROGRAMS/storms" then-idle >printed
    [[ -e narrowed ]]
    (($(fact widest_sample_bytes "$(finals)") > 16 * MIB))
    # One block is live at a time. Picked by a gap of 2 MiB, it weighs 2% more than its size.
    within "$(fact peak "$(finals)")" $((8 * MIB)) 3
    within "$(total out/*/*.peak.pb.gz)" $((8 * MIB)) 3
}

# 30 samples at a gap of 2 MiB. At the storm's own interval there would be none, or one of 128 MiB.
@test "during a storm, a leak of another size stays in sight" {
    record -- "$PROGRAMS/storms" leak-within
    (($(fact widest_sample_bytes "$(finals)") > 16 * MIB))
    within "$(cumulative leak "$(finals)")" 60000000 90
}

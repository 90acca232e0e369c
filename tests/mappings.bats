#!/usr/bin/env bats
# The mmap view, and the split of RSS.
load support/common
load support/stories

@test "growth by mmap is blamed exactly, and the reservation is not" {
    profile -- "$WORKLOADS/mmap_growth"
    [[ $(heapsip leaks --json out | jq -r '[.leaks[].site] | join(" ")') == add_segment ]]
    holds add_segment 159383552 0 --heap mmap
    within "$(mapped_bytes)" $((159383552 + 8388608)) 0
    heapsip top out | grep -e '--heap mmap'
}

@test "each kind of mapping, overlay, protection and move is charged to the right caller" {
    profile -- "$PROGRAMS/mapping_cases" shapes
    nm "$PROGRAMS/mapping_cases" | grep -oE '[a-z_]+_holds_[0-9]+' | sort -u >functions
    (($(wc -l <functions) == 13))
    while read -r function; do
        echo "$function"
        within "$(cumulative "$function" --heap mmap out)" $((${function##*_} * 4096)) 0
    done <functions
}

@test "random changes by four threads, with forks among them, add up exactly" {
    profile --budget 0 -- "$PROGRAMS/mapping_cases" random
    read -r parent bytes <printed
    within "$(cumulative change_at_random out/*."$parent".*/mmap/*.final.pb.gz)" "$bytes" 0
}

@test "a storm of mappings is sampled, with or without a budget" {
    for budget in 1 0; do
        rm -rf out
        profile --budget "$budget" -- "$PROGRAMS/mapping_cases" storm
        heapsip top --json --heap mmap out >top.json
        within "$(jq .total top.json)" $((300000 * 16384)) 15
        jq -e '.low < .high' top.json
    done
}

@test "what backs another allocator's heap is left out" {
    for allocator in libjemalloc.so.2 libtcmalloc.so.4 libmimalloc.so.2; do
        rm -rf out
        LD_PRELOAD=$allocator profile -- "$PROGRAMS/mapping_cases" fragments </dev/null
        within "$(heapsip top --json out/*/*.peak.pb.gz | jq .total)" 200000000 21
        at_most "$(mapped_bytes)" 65536 # tcmalloc's unwinder maps a little for itself
    done
}

@test "a jemalloc that is linked into the program is sampled, and what backs it is left out" {
    for program in jemalloc_inside jemalloc_prefixed; do
        rm -rf out
        WORKLOAD_SECONDS=3 profile --sample-bytes 64K -- "$PROGRAMS/$program"
        within "$(cumulative log_request out/*/*.final.pb.gz)" 48000000 15
        within "$(heapsip top --json out/*/*.final.pb.gz | jq .total)" 184000000 8
        at_most "$(mapped_bytes)" 0
        run ! grep unseen summary
    done
}

# split_of CASE CONDITION: keeps the program waiting until a profile's coverage meets the condition.
split_of() {
    {
        eventually meets "$2" >&2 || true
    } | profile --every 200ms --sample-bytes 64K -- "$PROGRAMS/mapping_cases" "$1"
    heapsip top --json out/*/*.final.pb.gz | jq .coverage | tee coverage.json
}

meets() {
    local profiles=(out/*/*.periodic.pb.gz)
    grep -q ready printed 2>/dev/null && heapsip top --json "${profiles[-1]}" 2>/dev/null | jq -en "input.coverage | $1" >/dev/null
}

@test "RSS is split into heaps, the touched part of mappings, and stacks" {
    split_of resident '.heaps > 50e6 and .mappings > 33e6 and .stacks > 16e6'
    within "$(jq .heaps coverage.json)" $((48 << 20)) 1
    within "$(jq .mappings coverage.json)" $((32 << 20)) 7
    within "$(jq .stacks coverage.json)" $((20 << 20)) 25
    at_most "$(jq .rest coverage.json)" 4000000
}

@test "a fragmented heap is said to be free memory that malloc keeps" {
    split_of fragments '.kept_free > 180e6'
    within "$(jq .kept_free coverage.json)" 190000000 5
    heapsip top out/*/*.final.pb.gz | grep -q 'Most of RSS is unseen: it is free memory that malloc keeps'
}

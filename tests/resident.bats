#!/usr/bin/env bats
# Where resident memory lies when no sampled block accounts for it. tests/unit/coverage_test.c has the arithmetic.
load support/common
load support/library

# settle COMMAND...: runs a program of tests/programs/resident_cases.c until a profile has measured it at rest.
# $LAST is then its final profile, or that of its child.
settle() {
    rm -rf out printed
    {
        if [[ ${*: -1} == copied ]]; then
            eventually has_forked >&2 && echo
        fi
        eventually is_measured >&2
    } | record --every 200ms --sample-bytes 16K -- "$@" >printed
    LAST=$(finals | sort -t. -k3n | tail -1)
}

has_forked() {
    [[ $(compgen -G 'out/*/00000002.*' | wc -l) == 2 ]]
}

is_measured() {
    grep -q ready printed && [[ $(find out -name '*.periodic.pb.gz' -not -path '*/mmap/*' -newer printed | wc -l) -ge 6 ]]
}

part() {
    heapsip top --json "$LAST" | jq ".coverage.$1"
}

@test "an allocator's free memory is measured, and gets that allocator's advice" {
    for pair in :malloc_trim libjemalloc.so.2:MALLOC_CONF libtcmalloc_minimal.so.4:TCMALLOC_ libmimalloc.so.2:MIMALLOC_; do
        LD_PRELOAD=${pair%:*} settle "$PROGRAMS/resident_cases" fragments
        heapsip top "$LAST" | grep "it is free memory that .*${pair#*:}"
        within "$(part kept_free)" $((48 * MIB)) 12
    done
}

@test "an untouched block hides no unseen memory, and unseen memory is not called free" {
    settle "$PROGRAMS/resident_cases" unseen
    within "$(part rest)" $((64 * MIB)) 5
    (($(part heaps) + $(part kept_free) < 3 * MIB))
    heapsip top "$LAST" | grep 'it lies in memory that heapsip does not sample'
}

@test "shared memory is told from the shared and the private pages of direct mappings" {
    settle "$PROGRAMS/resident_cases" shared
    within "$(fact rss_private_mappings "$LAST")" $((16 * MIB)) 1
    within "$(part mappings)" $((48 * MIB)) 1
    within "$(part files)" $((66 * MIB)) 5
}

@test "pages that a child copies are counted, and those that it allocates are not" {
    settle "$PROGRAMS/resident_cases" copied
    within "$(fact rss_copied "$LAST")" $((32 * MIB)) 3
    heapsip top "$LAST" | grep 'private pages that were copied after a fork'
}

@test "an allocator inside a stripped program is named as the place" {
    settle "$PROGRAMS/resident_cases_stripped" fragments
    heapsip top "$LAST" | grep 'Most of RSS lies in the heap of an allocator that is linked into this stripped program'
}

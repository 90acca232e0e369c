#!/usr/bin/env bats
# The library's side of attaching. The programs load it into themselves, so no thread is stopped or borrowed here.
load support/common
load support/library
load support/allocators
load support/late

setup() {
    enter_scratch_folder
    use_late_library "$LIBRARY"
    ALLOCATORS=("" "$SYSTEM_LIBRARIES"/lib{jemalloc.so.2,tcmalloc.so.4,mimalloc.so.2})
}

record() {
    record_late "$@"
}

# frees_in SCENARIO ALLOCATOR
frees_in() {
    sees_every_free "$PROGRAMS/liblate_plugin.so" env LD_PRELOAD="$2" "$PROGRAMS/late_cases" "$1"
}

@test "frees are seen through saved pointers, in libraries that came before or after, and inside libc" {
    for allocator in "${ALLOCATORS[@]}"; do
        frees_in frees "$allocator"
    done
}

@test "it works where the host may not change its code, and where the addresses near libc are taken" {
    frees_in no-writable-code ""
    frees_in far ""
    frees_in far "$SYSTEM_LIBRARIES/libmimalloc.so.2"
}

@test "each entry point of each allocator counts its block once" {
    for allocator in "${ALLOCATORS[@]}" "$PROGRAMS/liblayered_allocator.so"; do
        counts_each_block_once "$allocator" 23
    done
    # Their pvalloc asks another entry point for a whole page, and that is the call that counts.
    counts_own_interface "$SYSTEM_LIBRARIES/libtcmalloc.so.4" $((4096 - 512))
    counts_own_interface "$SYSTEM_LIBRARIES/libmimalloc.so.2" $((4096 - 512))
}

# 22,000 samples or more: 4% is over five standard deviations.
@test "an allocator's own calls, which now reach the hooks, do not double the chance of a sample" {
    for allocator in "${ALLOCATORS[@]}" "$PROGRAMS/liblayered_allocator.so"; do
        LD_PRELOAD=$allocator record --sample-bytes 16K -- "$PROGRAMS/estimates" same-period
        within "$(cumulative one_part --type alloc_space "$(finals)")" $((500000 * 2048)) 4
        LD_PRELOAD=$allocator record --sample-bytes 16K -- "$PROGRAMS/estimates" other-calls
        for call in calloc realloc posix_memalign aligned_alloc; do
            within "$(cumulative "by_$call" --type alloc_space "$(finals)")" $((100000 * 4096)) 4
        done
        equal "$(total --focus '^by_' "$(finals)")" 0
    done
}

@test "libgc's entry points count once, and its objects die, whether it is shared or linked in" {
    for program in gc_cases gc_cases_static; do
        record --sample-bytes 1 -- "$PROGRAMS/$program" entry-points >called
        (($(wc -l <called) == 18))
        heapsip top --json --heap gc "$(finals)" >top.json
        while read -r function; do
            [[ $function == via_@(kind|generic) ]] ||
                within "$(jq --arg name "$function" '.rows[] | select(.function == $name).cumulative' top.json)" 1000 7
        done <called
        record --sample-bytes 1 -- "$PROGRAMS/$program" lifetimes
        (($(total --focus 'drop_garbage|drop_finalized|free_by_hand' "$(finals)") <= 20000))
        within "$(cumulative drop_revived "$(finals)")" 1000000 1
        record --sample-bytes 4K -- "$PROGRAMS/$program" refused | grep '^refused [0-9]'
        exists 'out/*/*.alloc-failed.pb.gz'
    done
}

@test "a jemalloc inside the program is seen, under either of its names" {
    for program in jemalloc_inside jemalloc_prefixed; do
        WORKLOAD_SECONDS=0 record --sample-bytes 64K -- "$PROGRAMS/$program"
        within "$(cumulative log_request "$(finals)")" 48000000 15
        equal "$(cumulative build_report "$(finals)")" 0
    done
}

@test "a fork is followed while attached, and not afterwards" {
    collected "$PROGRAMS/late_cases" forks
    equal "$(for final in $(finals); do
        for site in keep_in_parent keep_in_child must_be_freed keep_while_detached; do
            cumulative "$site" "$final"
        done | xargs
    done | sort)" $'4096 0 0 0\n4096 8192 0 0'
}

@test "detaching gives back the code, the ledger and the memory, and the next recording starts afresh" {
    starts_afresh "$PROGRAMS/late_cases"
}

@test "the host is sound after any share of the changes, and can be attached to again" {
    collected "$PROGRAMS/late_cases" interruptions
    equal "$(cumulative keep_in_last_round "$(finals)")" 4096
}

@test "the ledger goes and comes while threads allocate, map, fork and start threads" {
    LATE_SAMPLE_BYTES=4K collected "$PROGRAMS/late_cases" busy "${LATE_ROUNDS:-150}"
    [[ -n $(finals) ]]
}

@test "a ledger that cannot be made is told to the command, and not on the host's stderr" {
    touch file
    LATE_LEDGERS=$PWD/file/ledgers run -1 "$PROGRAMS/late_cases" forks
    equal "$output" "status 4: not profiling: cannot make a ledger in $PWD/file/ledgers: Not a directory"
    run -1 preloaded "$PROGRAMS/late_cases" forks
    equal "$output" "status 3: "
}

# judge_cache LEAKED: the cache replaces 80 MB, and 20,000 times LEAKED bytes are leaked beside it.
judge_cache() {
    heapsip collect --quiet --every 100ms --out out --ledgers ledgers 3>&- &
    LATE_SAMPLE_BYTES=32K "$PROGRAMS/late_cases" cache "$1"
    wait $!
    heapsip leaks --json out | tee verdict.json | jq -c 'del(.. | .stack?, .frames?)'
}

@test "a cache that replaces earlier entries is no leak, and earlier memory is a part of RSS by itself" {
    judge_cache 0
    equal "$(jq -r '.verdict, (.others[] | .site, .kind), (.unexplained + .resident | length)' verdict.json | xargs)" \
        "no-leak refresh_cache steady 0"
    heapsip leaks out | tr '\n' ' ' | grep 'refresh_cache.*the process did not grow with it'
    within "$(heapsip top out | grep -oP '[0-9.]+(?= MB earlier memory)')" 42 25
}

@test "beside such a cache, a leak is named alone" {
    judge_cache 1600
    equal "$(jq -r '.verdict, .leaks[].site, (.unexplained | length)' verdict.json | xargs)" "leak remember 0"
    within "$(jq '.leaks[0].bytes' verdict.json)" 32000000 20
}

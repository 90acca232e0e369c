#!/usr/bin/env bats
# The library's side of attaching. The programs load it into themselves, so no thread is stopped or borrowed here.
load support/common
load support/library
load support/allocators

setup() {
    enter_scratch_folder
    export LATE_LIBRARY=$LIBRARY LATE_OUT=$PWD/out LATE_LEDGERS=$PWD/ledgers LATE_SEED=1 LATE_BUDGET=0
    export LATE_SAMPLE_BYTES=1
    ALLOCATORS=("" "$SYSTEM_LIBRARIES"/lib{jemalloc.so.2,tcmalloc.so.4,mimalloc.so.2})
}

# collected COMMAND...: runs it, and then writes its profiles into a fresh ./out.
collected() {
    rm -rf out ledgers{,.unwanted}
    "$@"
    LD_PRELOAD='' heapsip collect --once --quiet --out out --ledgers ledgers
}

# As the one of support/library, under a copy that was loaded late.
record() {
    [[ $1 == --sample-bytes ]]
    collected env LATE_SAMPLE_BYTES="$2" LD_PRELOAD="$PROGRAMS/liblate.so ${LD_PRELOAD:-}" "${@:4}"
}

# sees_every_free SCENARIO ALLOCATOR
sees_every_free() {
    cp "$PROGRAMS/liblate_plugin.so" later_plugin.so
    collected env LD_PRELOAD="$2" "$PROGRAMS/late_cases" "$1" "$PROGRAMS/liblate_plugin.so" ./later_plugin.so
    equal "$(cumulative must_be_freed --type alloc_space "$(finals)")" $((5 * 4096))
    equal "$(cumulative must_be_freed "$(finals)")" 0
    (($(cumulative must_be_freed_in_libc --type alloc_space "$(finals)") > 32768))
    equal "$(cumulative must_be_freed_in_libc "$(finals)")" 0
    equal "$(cumulative keep_by_saved_pointer "$(finals)")" 4096
    equal "$(cumulative must_be_unmapped --heap mmap --type alloc_space out/*/mmap/*.final.pb.gz)" "$MIB"
    equal "$(total --heap mmap out/*/mmap/*.final.pb.gz)" "$MIB"
    equal "$(fact note "$(finals)" | cut -c 1-41)" "heapsip was attached to a running process"
}

@test "frees are seen through saved pointers, in libraries that came before or after, and inside libc" {
    for allocator in "${ALLOCATORS[@]}"; do
        sees_every_free frees "$allocator"
    done
}

@test "it works where the host may not change its code, and where the addresses near libc are taken" {
    sees_every_free no-writable-code ""
    sees_every_free far ""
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

@test "a fork is followed while attached, and not afterwards" {
    collected "$PROGRAMS/late_cases" forks
    equal "$(for final in $(finals); do
        for site in keep_in_parent keep_in_child must_be_freed keep_while_detached; do
            cumulative "$site" "$final"
        done | xargs
    done | sort)" $'4096 0 0 0\n4096 8192 0 0'
}

@test "detaching gives back the code, the ledger and the memory, and the next recording starts afresh" {
    collected "$PROGRAMS/late_cases" rounds
    equal "$(cumulative keep_in_last_round "$(finals)")" 4096
    equal "$(total "$(finals)")" 4096
    equal "$(total --focus 'must_be|keep_while' --type alloc_space "$(finals)")" 0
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

#!/usr/bin/env bats
# Every entry point of every allocator is seen, and counted once.
load support/common
load support/library
load support/allocators

@test "glibc: each entry point counts its block once" {
    counts_each_block_once "" 23
}

@test "jemalloc: each entry point counts its block once" {
    counts_each_block_once "$SYSTEM_LIBRARIES/libjemalloc.so.2" 24
}

@test "tcmalloc: each entry point counts its block once" {
    counts_each_block_once "$SYSTEM_LIBRARIES/libtcmalloc.so.4" 25
}

@test "mimalloc: each entry point counts its block once" {
    counts_each_block_once "$SYSTEM_LIBRARIES/libmimalloc.so.2" 25
}

@test "the interfaces of tcmalloc and mimalloc count each block once, and see every way to free it" {
    for allocator in libtcmalloc.so.4 libmimalloc.so.2; do
        rm -rf out
        counts_own_interface "$SYSTEM_LIBRARIES/$allocator"
    done
}

@test "whatever an allocator exports to make or free a block is hooked" {
    for allocator in libjemalloc.so.2 libtcmalloc.so.4 libmimalloc.so.2; do
        hooks_all_exports "$SYSTEM_LIBRARIES/$allocator"
    done
}

@test "an allocator whose entry points call each other counts each block once" {
    counts_each_block_once "$PROGRAMS/liblayered_allocator.so" 23
}

# 30,000 samples or more: 3% is over five standard deviations.
@test "no allocator's inner calls double the chance of a sample" {
    for allocator in "$SYSTEM_LIBRARIES"/lib{jemalloc.so.2,tcmalloc.so.4,mimalloc.so.2} "$PROGRAMS/liblayered_allocator.so"; do
        rm -rf out
        LD_PRELOAD=$allocator record --sample-bytes 16K -- "$PROGRAMS/estimates" same-period
        within "$(cumulative one_part --type alloc_space "$(finals)")" $((500000 * 2048)) 3
    done
}

# 22,000 samples each: 4% is over five standard deviations.
@test "calloc, realloc and the aligned calls have the right chance of a sample, and leave none behind" {
    local allocator call
    for allocator in "" "$SYSTEM_LIBRARIES"/lib{jemalloc.so.2,tcmalloc.so.4,mimalloc.so.2} "$PROGRAMS/liblayered_allocator.so"; do
        rm -rf out
        LD_PRELOAD=$allocator record --sample-bytes 16K -- "$PROGRAMS/estimates" other-calls
        for call in calloc realloc posix_memalign aligned_alloc; do
            within "$(cumulative "by_$call" --type alloc_space "$(finals)")" $((100000 * 4096)) 4
            equal "$(cumulative "by_$call" "$(finals)")" 0
        done
    done
}

@test "C++ exceptions and new-handlers work through the hooks on other allocators" {
    # jemalloc fails cxx_new_handler by itself.
    for pair in {libjemalloc.so.2,libtcmalloc.so.4}:cxx_{sized_aligned,exceptions} libtcmalloc.so.4:cxx_new_handler; do
        LD_PRELOAD=$SYSTEM_LIBRARIES/${pair%:*} record --sample-bytes 4K -- "$BUILD/tests/hosts/bin/${pair#*:}"
    done
}

@test "an allocator that comes before the library is reported as unseen" {
    preloaded env LD_PRELOAD="$SYSTEM_LIBRARIES/libjemalloc.so.2 $LIBRARY" "$PROGRAMS/families" image
    eventually has_finals 1 families
    run heapsip top "$(finals families)"
    [[ $output == *"Put libheapsip.so first"* ]]
}

@test "the library needs libc alone, and exports only hooks on libc and its interface" {
    equal "$(readelf -d "$LIBRARY" | grep -oP 'NEEDED.*\[\K[^]]+' | grep -v '^ld-linux')" libc.so.6
    readelf -d "$LIBRARY" | grep -q BIND_NOW
    names() { nm -D --defined-only "$1" | awk '{ sub(/@.*/, "", $3); print $3 }' | sort -u; }
    equal "$(comm -23 <(names "$LIBRARY") <(names "$SYSTEM_LIBRARIES/libc.so.6") | xargs)" "heapsip_attach heapsip_library"
}

@test "a tiny block that is refused under the host's own limit leaves an alloc-failed profile" {
    local call
    for call in malloc calloc realloc; do
        rm -rf out
        CALL=$call record -- "$PROGRAMS/bounds" own-limit
        equal "$(fact failed_size out/*/*.alloc-failed.pb.gz)" 100
        (($(cumulative fill_up out/*/*.alloc-failed.pb.gz) > 10 * MIB))
    done
}

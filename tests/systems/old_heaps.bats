#!/usr/bin/env bats
# `holders` on the heaps of other versions of glibc and of the other allocators.
# shellcheck disable=SC2154 # `start` sets $host
load ../support/common
load ../support/systems
load ../support/libcs
load ../support/holders
load ../support/packed

setup_file() {
    make_compilers
    "$LIBCS/glibc-c++" -std=c++17 -O2 -g -pthread -o "$LIBCS/holders" "$ROOT/tests/workloads/holders.cc"
    "$LIBCS/glibc-cc" -std=gnu11 -O2 -g -D_GNU_SOURCE -I"$ROOT" -pthread -fno-builtin -o "$LIBCS/heaps" \
        -Dgettid=pthread_self -DMAP_FIXED_NOREPLACE=0x100000 "$ROOT/tests/programs/holders_heaps.c"
}

# The cases and the right answers are those of tests/holders.bats.
heaps_are_walked() {
    start "$LIBCS/holders"
    ask "$host"
    retains g_sessions global 112 2
    retains 'thread .*' stack 32 2
    loses 16 2
    stop
    start "$LIBCS/heaps" freed
    ask "$host"
    holds '.blocks < 10030 and .unreachable == 0 and all(.holders[]; .root != "g_slots")'
    retains g_kept global 10 0
    stop
    start "$LIBCS/heaps" arenas
    ask "$host"
    retains g_by_thread global 161 0.01
    loses 0
}

# bats test_tags=ci
@test "holders walks the heap of glibc 2.17" {
    use_libc 2.17
    heaps_are_walked
}

@test "holders walks the heap of glibc 2.28" {
    use_libc 2.28
    heaps_are_walked
}

@test "holders walks the heap of glibc 2.31" {
    use_libc 2.31
    heaps_are_walked
}

@test "holders walks the heap of glibc 2.41" {
    use_libc 2.41
    heaps_are_walked
}

# Debian's unstable suite has it.
@test "holders walks the heap of glibc 2.43" {
    use_libc 2.43
    heaps_are_walked
    for tunables in '' glibc.malloc.hugetlb=2 glibc.malloc.tcache_max=1000000; do
        walks env GLIBC_TUNABLES="$tunables" "$LIBCS/loader" --library-path "$LIBCS/current"
    done
}

@test "holders walks the heaps of Debian 13's jemalloc, tcmalloc and mimalloc" {
    system=$(debian_root trixie --variant=extract --include=libjemalloc2,libtcmalloc-minimal4t64,libmimalloc3)
    folder=$system/usr/lib/x86_64-linux-gnu
    for library in libjemalloc.so.2 libtcmalloc_minimal.so.4 libmimalloc.so.3; do
        walks "$folder/ld-linux-x86-64.so.2" --library-path "$folder" --preload "$library"
    done
}

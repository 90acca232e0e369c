#!/usr/bin/env bats
# `heapsip holders PID` on the heaps of jemalloc, tcmalloc and mimalloc, and of glibc with huge pages.
# shellcheck disable=SC2030,SC2031,SC2154 # `start` sets $host
load support/common
load support/holders
load support/packed

@test "jemalloc, with and without caches, and with threads and profiles of its own" {
    for settings in '' tcache:false background_thread:true,prof:true,retain:false; do
        start env LD_PRELOAD=libjemalloc.so MALLOC_CONF="$settings" "$PROGRAMS/holders_packed" huge
        ask "$host"
        # It pads the blocks that it samples, in its total alone.
        [[ $settings != *prof* ]] || sed -i '1s/"total": [0-9]*/"total": 0/' host.out
        agrees_with_the_program
        [[ $settings != tcache:false ]] || holds ".total == $(said total)"
        stop
    done
}

@test "tcmalloc, to the byte" {
    for library in libtcmalloc_minimal.so libtcmalloc.so; do
        walks env LD_PRELOAD="$library"
        holds ".total == $(said total)"
    done
}

@test "mimalloc" {
    walks env LD_PRELOAD=libmimalloc.so
}

@test "glibc, also when told to use huge pages" {
    walks env
    walks env GLIBC_TUNABLES=glibc.malloc.hugetlb=2
}

@test "an allocator that is linked into a stripped program" {
    for library in jemalloc_pic tcmalloc_minimal; do
        gcc -O2 -D_GNU_SOURCE -I"$ROOT" -fno-builtin -s -Wl,--exclude-libs,ALL -o linked "$ROOT/tests/programs/holders_heaps.c" \
            "-l:lib$library.a" -lstdc++ -lm
        run ! grep -E 'mallctl|tc_malloc' <(nm -D linked)
        start ./linked false-bin
        ask "$host"
        within "$(jq .total answer.json)" 10240000 1
        holds '.blocks > 10000 and .unreachable < 100'
        stop
    done
}

@test "an allocator that has made no small block yet" {
    gcc -o idle -x c - <<<'long write(); int pause(); int main(void) { write(1, "ready\n", 6L); pause(); }'
    for allocator in jemalloc mimalloc; do
        start env LD_PRELOAD="lib$allocator.so" ./idle
        ask "$host"
        holds '.total < 100000 and .unreachable == 0'
        stop
    done
}

@test "each heap in constant change gives a true table" {
    for allocator in jemalloc tcmalloc mimalloc; do
        start nice env LD_PRELOAD="lib$allocator.so" "$PROGRAMS/holders_heaps" busy
        for _ in 1 2 3; do
            ask "$host"
            holds '.unreachable < 1e6 and any(.holders[]; .retained >= 9.9e6 and .root == "g_kept")'
        done
        stop
    done
}

@test "samples lead to the blocks of another allocator" {
    start env LD_PRELOAD=libjemalloc.so heapsip run --exec --quiet --sample-bytes 1 -- "$PROGRAMS/holders_heaps"
    ask "$host" --site make_list
    holds '[.sites[] | [.root, .bytes]] == [["g_kept", 10000000]]'
}

@test "Redis: the total is its jemalloc's, and nothing is lost" {
    redis-server --port 0 --unixsocket "$PWD/socket" --save '' --enable-debug-command yes >/dev/null 3>&- &
    host=$!
    eventually redis-cli -s socket debug populate 100000 key 200
    ask "$host"
    within "$(jq .total answer.json)" "$(redis-cli -s socket info memory | sed -n 's/^used_memory:\([0-9]*\).*/\1/p')" 2
    holds '.total > 28e6 and .unreachable < 10000'
}

@test "a broken free list gets a message and no table" {
    for allocator in tcmalloc mimalloc; do
        start env LD_PRELOAD="lib$allocator.so" "$PROGRAMS/holders_packed" corrupt
        run -1 --separate-stderr heapsip holders "$host"
        [[ -z $output && $stderr == *"$allocator's "*"does not add up"*"corrupt"* ]]
        stop
    done
}

# refuses LIBRARY WORDS
refuses() {
    start env LD_PRELOAD="$1" "$PROGRAMS/holders_heaps"
    run -1 --separate-stderr heapsip holders "$host"
    [[ -z $output && $stderr == *"$2"*"its heap cannot be walked"* ]]
    stop
}

@test "an unknown version or layout is refused" {
    LC_ALL=C sed 's/5\.3\.\([0-9]-[0-9]*-g\)/5.4.\1/' "$(gcc -print-file-name=libjemalloc.so)" >libnewer.so
    refuses "$PWD/libnewer.so" "jemalloc 5.4."
    refuses libtcmalloc_minimal_debug.so "the debugging tcmalloc"
    for function in tc_malloc mi_malloc mallctl; do
        gcc -shared -fPIC -o "lib$function.so" -x c - <<<"void $function(void) {} const char version[] = \"5.3.0-0-g0\";"
        refuses "$PWD/lib$function.so" "(in lib$function.so) whose layout is unknown"
    done
}

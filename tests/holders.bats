#!/usr/bin/env bats
# `heapsip holders PID`: the answers, on programs whose heaps are known.
# shellcheck disable=SC2154 # `start` sets $host
load support/common
load support/holders

check_roots() {
    ask "$host"
    retains g_plain global 1
    retains app::scratch thread-local 4
    retains '.shared.' shared 5
    retains 'pthread key 0 .freed by drop_session.' thread-local 6
    retains 'thread stacker [0-9]+ in hold_on_stack' stack 7
    retains 'thread spinner [0-9]+ in hold_in_register' stack 8
    retains g_interior global 9
    retains g_ring global 10
    retains g_last_word global 11
    retains app::widgets global 12.67
    retains g_mapped global 14
    retains g_aligned global 15
    retains '.anonymous mappings.' mapping 16
    retains 'thread coroutine [0-9]+ in run_coroutine' stack 17
    retains g_to_last_word global 18
    retains plugin_global global 19
    retains plugin_local thread-local 21
    retains g_untouched global 500
    loses 33
    holds '.holders[] | select(.kind == "shared") | .shared_by[0].roots | sort == ["g_left", "g_right"]'
    holds '.copied < 300e6 and .pause_seconds > 0'
}

@test "one allocation stack is split among a global, a thread and nothing" {
    start "$WORKLOADS/holders"
    ask "$host"
    retains g_sessions global 112 2
    retains 'thread uploader [0-9]+ in upload_loop' stack 32 2
    loses 16 2
    run -0 heapsip holders "$host"
    [[ ${lines[0]} == *"paused for "* && ${lines[2]} == *" 112.4 MB "*" global "*" g_sessions" ]]
    [[ ${lines[4]} == *" 16.0 MB "*"(unreachable)" ]]
}

@test "every kind of root gets its own bytes" {
    start "$PROGRAMS/holders_roots" "$PROGRAMS/libholders_plugin.so"
    check_roots
}

@test "a fixed program's heap lies among small numbers, which make nothing look shared" {
    start "$PROGRAMS/holders_roots_fixed" "$PROGRAMS/libholders_plugin.so"
    ask "$host"
    retains g_ring global 10
    retains g_interior global 9
    retains plugin_local thread-local 21
    retains app::scratch thread-local 4
}

@test "keys whose padding keeps half of an old pointer make nothing look shared" {
    start "$PROGRAMS/holders_padding"
    ask "$host"
    retains g_buffer global 40
    retains g_table global 1
    retains '.shared.' shared 5
}

@test "libc needs no debug file, and may have been replaced by an upgrade" {
    objcopy -R .gnu_debuglink -R .note.gnu.build-id "$(gcc -print-file-name=libc.so.6)" libc.so.6 2>/dev/null
    start env LD_LIBRARY_PATH="$PWD" "$PROGRAMS/holders_roots" "$PROGRAMS/libholders_plugin.so"
    grep -q "$PWD/libc.so.6" "/proc/$host/maps"
    run ! grep -E 'debuglink|build-id|symtab' <(readelf -SW libc.so.6)
    check_roots
    rm libc.so.6
    check_roots
    # Without these capabilities, the deleted file can be read only from the process's memory.
    setpriv --bounding-set -sys_admin,-checkpoint_restore heapsip holders --json "$host" >answer.json
    retains app::scratch thread-local 4
    loses 33
}

@test "a stripped program's globals are one root" {
    strip -o stripped "$PROGRAMS/holders_heaps"
    start ./stripped
    ask "$host"
    retains '.unnamed globals of stripped.' global 10
}

@test "Rust's statics, thread-locals and cycles" {
    start "$PROGRAMS/holders_rust"
    ask "$host"
    retains holders_rust::REGISTRY global 10
    retains holders_rust::SCRATCH thread-local 20
    retains 'thread batcher [0-9]+ in holders_rust::hold_batch' stack 30
    loses 5
}

@test "chunks in thread caches and bins are not blocks, also in a static program" {
    for program in holders_heaps holders_heaps_static; do
        start "$PROGRAMS/$program" freed
        ask "$host"
        holds '.blocks < 10030 and .unreachable == 0 and all(.holders[]; .root != "g_slots")'
        holds 'all(.holders[].shared_by[]?.roots[]; . != "__like_libcs_number")'
        owns g_kept 10 # in a low heap, another number may by chance share some of it
        stop
    done
}

@test "arenas of many threads, and of several heaps" {
    start "$PROGRAMS/holders_heaps" arenas
    ask "$host"
    retains g_by_thread global 161 0.01
    loses 0
}

@test "a main arena with gaps or without brk, false headers, and a first thread that has ended" {
    for state in sbrk no-brk lookalike first-ended; do
        start "$PROGRAMS/holders_heaps" "$state"
        ask "$host"
        retains g_kept global 10 0.01
        holds '.unreachable < 1000'
        stop
    done
}

@test "the unreachable blocks are those that valgrind finds lost" {
    valgrind --leak-check=full "$PROGRAMS/holders_heaps" lost end 2>valgrind.out >/dev/null
    lost=$(tr -d , <valgrind.out | awk '/(definitely|indirectly) lost:/ { bytes += $4 } END { print bytes }')
    ((lost > 400000))
    start "$PROGRAMS/holders_heaps" lost
    ask "$host"
    within "$(jq .unreachable answer.json)" "$lost" 0.5
}

@test "a heap in constant change, with threads that come and go, gives a true table each time" {
    for state in busy busy-alone; do
        start nice "$PROGRAMS/holders_heaps" "$state"
        for _ in {1..8}; do
            ask "$host"
            holds '.unreachable < 1e6 and any(.holders[]; .retained >= 9.9e6 and .root == "g_kept")'
        done
        stop
    done
}

@test "a corrupt heap gets a message and no table" {
    start "$PROGRAMS/holders_heaps" corrupt
    run -1 --separate-stderr heapsip holders "$host"
    [[ -z $output && $stderr == *"do not join up"*"corrupt"* ]]
}

@test "a stripped static libgc gets a message and no table" {
    strip -o stripped "$PROGRAMS/holders_gc_static"
    start ./stripped
    run -1 heapsip holders "$host"
    [[ $output == *"libgc whose symbols were stripped"* ]]
}

@test "libgc: the global of gc_list, shared and static" {
    for program in gc_list gc_list_static; do
        start "$WORKLOADS/$program"
        ask "$host"
        retains g_records global 160.6 2
        holds '.unreachable < 1e6'
        stop
    done
}

@test "libgc: pointer-free objects and malloc's blocks hold none of its objects" {
    for program in holders_gc holders_gc_static; do
        start "$PROGRAMS/$program"
        ask "$host"
        retains g_list global 1
        retains g_interior global 2
        retains g_to_malloc global 3
        retains g_uncollectable global 4
        retains '.uncollectable objects.' collector 5
        retains 'thread .* in hold_on_stack' stack 6
        retains '.*GC_add_roots.' collector 9
        retains g_atomic global 0.000016
        retains g_malloc_block global 0.000024
        # A word of libgc's own may keep part of the garbage, as it does for the collector.
        within "$(jq '.unreachable + ([.holders[] | select(.root | test("libgc|last_addr")).retained] | add)' answer.json)" 15e6 0.1
        stop
    done
}

@test "Crystal: the class variable, in debug and release builds" {
    for program in session_leak session_leak_release; do
        start "$WORKLOADS/$program"
        ask "$host"
        retains SessionCache::sessions global 160 2
        stop
    done
}

@test "Crystal: the stacks of waiting and running fibers" {
    start "$PROGRAMS/holders_fibers"
    ask "$host"
    retains 'fiber main' fiber 10
    retains 'fiber .*holders_fibers.cr:[0-9]+' fiber 20
    retains 'thread .*' stack 30
}

@test "a program's own arenas hold its large blocks, and are owned up to" {
    cat >program.c <<'END'
int main(void)
{
    void **arena = mmap(NULL, 20 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int page = 0; page < 5000; page++)
        arena[page * 512] = malloc(1000);
    write(1, "ready", 5);
    pause();
}
END
    gcc -include stdlib.h -include unistd.h -include sys/mman.h -o program program.c
    start ./program
    ask "$host"
    retains '.anonymous mappings.' mapping 5
    holds '.notes[0] | test("^20.5 MB more is in mappings")'
}

@test "under heapsip, holders name their sites and sites their holders" {
    start heapsip run --exec --quiet --sample-bytes 1 -- "$PROGRAMS/holders_roots" "$PROGRAMS/libholders_plugin.so"
    check_roots
    holds '.holders[] | select(.root == "g_ring") | .sites == [{site: "make_list", bytes: 10000000}]'
    ask "$host" --site make_ring
    holds '[.sites[] | [.root, .bytes, .path]] ==
        [["g_ring", 10000000, ["g_ring", "1.0 kB block"]], ["(unreachable)", 4000000, []]]'
    run -0 heapsip holders "$host" --site 'keep_in_globals|nothing('
    [[ $output == *"No live sample"* ]]
    run -0 heapsip holders "$host" --site 'keep_in_gl.*'
    [[ $output == *"about 11.0 MB from make_list is held by g_last_word"*"g_last_word -> 24 B block -> 1.0 kB block"* ]]
    stop
    start "$PROGRAMS/holders_heaps"
    run -1 heapsip holders "$host" --site keep
    [[ $output == *"start it with \`heapsip run\`"* ]]
}

@test "the tree folds chains, names classes, and opens in pprof" {
    start "$PROGRAMS/holders_roots"
    ask "$host" -o tree.folded
    grep -qx 'g_ring;blocks up to 1.0 kB 10000000' tree.folded
    grep -qx 'app::widgets;56 B blocks;app::Widget 12000000' tree.folded
    holds ".total == $(awk '{ sum += $NF } END { printf "%d", sum }' tree.folded)"
    for file in tree.pb.gz tree.svg tree.html; do
        heapsip holders "$host" -o "$file" >/dev/null
    done
    go tool pprof -top -cum -unit=B tree.pb.gz | grep -E ' 10000000B .* g_ring$'
    "$PYTHON" -c 'import xml.dom.minidom; xml.dom.minidom.parse("tree.svg")'
    grep -q g_untouched tree.svg
    grep -q g_untouched tree.html
    run -2 heapsip holders "$host" -o tree.png
}

@test "progress shows on a terminal, and only there" {
    start "$PROGRAMS/holders_heaps"
    script -qec "heapsip holders $host" /dev/null </dev/null | grep 'Finding pointers [0-9]*%'
    run -0 --separate-stderr heapsip holders "$host"
    [[ -z $stderr ]]
}

#!/usr/bin/env bats
# `heapsip holders CORE`: a core gives the answer that its process gave.
# shellcheck disable=SC2154 # `start` sets $host
load support/common
load support/holders
load support/packed
load support/cores

check_roots() {
    retains g_plain global 1
    retains app::scratch thread-local 4
    retains 'pthread key 0 .freed by drop_session.' thread-local 6
    retains 'thread .* in hold_on_stack' stack 7
    retains 'thread .* in hold_in_register' stack 8
    retains app::widgets global 12.67
    retains '.anonymous mappings.' mapping 16
    retains plugin_local thread-local 21
    retains g_untouched global 500
    loses 33
}

@test "every kind of root, in the kernel's core" {
    start_dumpable "$PROGRAMS/holders_roots" "$PROGRAMS/libholders_plugin.so"
    ask "$host"
    total=$(jq .total answer.json) pid=$host
    dump_by_kernel kernel.core
    ask kernel.core
    check_roots
    holds ".total == $total and .cut == false and .copied < 300e6 and all(.notes[]; test(\"cut|same build|checked\") | not)"
    run -0 heapsip holders kernel.core -o tree.folded
    [[ ${lines[0]} == "holders_roots (pid $pid, in kernel.core): "* && ${lines[0]} != *paused* ]]
    grep -q '^g_ring;' tree.folded
}

@test "each allocator, in the cores of the kernel and of gcore" {
    for library in '' libjemalloc.so libtcmalloc_minimal.so libmimalloc.so; do
        start_dumpable env MALLOC_ARENA_MAX=2 LD_PRELOAD="$library" "$PROGRAMS/holders_packed"
        dump_by_gcore gdb.core
        dump_by_kernel kernel.core
        for core in gdb.core kernel.core; do
            ask "$core"
            agrees_with_the_program
            holds '.notes == []'
        done
    done
}

# Leaves kernel.core and gdb.core of a process whose program and libraries are then moved to elsewhere/, and renamed.
dump_and_move() {
    mkdir bin elsewhere
    cp "$PROGRAMS/holders_heaps" bin/server
    cp "$(gcc -print-file-name=libc.so.6)" /lib64/ld-linux-x86-64.so.2 bin
    start_dumpable env MALLOC_ARENA_MAX=2 LD_LIBRARY_PATH="$PWD/bin" bin/server freed
    dump_by_gcore gdb.core
    dump_by_kernel kernel.core
    mv bin/server elsewhere/one
    mv bin/libc.so.6 elsewhere/two
}

@test "on another machine, files are found by their build ids, and missing ones are named" {
    dump_and_move
    cp "$PROGRAMS/holders_gc" bin/server
    for core in kernel.core gdb.core; do
        ask "$core" --symbols elsewhere
        retains g_kept global 10 0
        holds '.unreachable == 0 and .notes == []'
        ask "$core" --exe elsewhere/one
        retains g_kept global 10 0
        holds '.unreachable == 0 and any(.notes[]; test("same build was found for libc.so.6\\."))'
        ask "$core"
        retains '.unnamed globals of server.' global 10 0.1
        holds 'any(.notes[]; test("for server, libc.so.6.*--exe"))'
    done
    run -1 heapsip holders kernel.core --exe bin/server
    [[ $output == *"kernel.core: --exe bin/server: is not the program of this core"* ]]
    run -1 heapsip holders kernel.core --exe nothing
    [[ $output == *"--exe nothing: cannot be read"* ]]
}

# offset_of CORE N: where in the file the memory of its Nth writable segment starts. Negative numbers count from the end.
offset_of() {
    readelf -lW "$1" | "$PYTHON" -c 'import sys
print([int(w[1], 16) for w in map(str.split, sys.stdin) if w[:1] == ["LOAD"] and w[6] == "RW"][int(sys.argv[1])])' "$2"
}

@test "a cut core gives what it has, and says so" {
    start_dumpable "$PROGRAMS/holders_heaps"
    dump_by_gcore gdb.core
    dump_by_kernel kernel.core
    for core in kernel.core gdb.core; do
        # Without the stack; gcore's is then also without its notes.
        head -c "$(offset_of "$core" -1)" "$core" >cut.core
        ask cut.core --exe "$PROGRAMS/holders_heaps"
        retains g_kept global 10 0
        holds '.cut and any(.notes[]; test("The core is cut"))'
        # Without libc, and so without malloc's records, and with half of the heap. The list starts in the lost half.
        head -c 5500000 "$core" >cut.core
        ask cut.core --exe "$PROGRAMS/holders_heaps"
        within "$(jq .total answer.json)" 5000000 5
        holds '.cut and any(.notes[]; test("it has 5.5 MB of 1[01]")) and any(.notes[]; test("not checked"))'
        for bytes in 10 200 "$(offset_of "$core" 0)"; do
            head -c "$bytes" "$core" >cut.core
            run -1 heapsip holders cut.core
            [[ $output == "heapsip: cut.core: is cut"* ]]
        done
    done
}

@test "a core with a corrupt heap gives the blocks that join up, and says so" {
    start_dumpable "$PROGRAMS/holders_heaps" corrupt
    dump_by_kernel kernel.core
    ask kernel.core
    holds '.total > 4.9e6 and .total < 10.1e6 and any(.notes[]; test("not checked.*do not join up"))'
}

@test "a static program, and libgc" {
    start_dumpable "$PROGRAMS/holders_heaps_static" freed
    dump_by_kernel kernel.core
    ask kernel.core
    owns g_kept 10
    holds '.blocks < 10030 and .unreachable == 0'
    start_dumpable "$PROGRAMS/holders_gc"
    dump_by_kernel kernel.core
    ask kernel.core
    retains g_list global 1
    retains g_to_malloc global 3
}

@test "what is no core of this machine, or does not fit, gets a message" {
    run -1 heapsip holders "$PROGRAMS/holders_heaps"
    [[ $output == *"holders_heaps: is a program or a library, not a core file" ]]
    start_dumpable env MALLOC_ARENA_MAX=2 "$PROGRAMS/holders_heaps" arenas
    run -2 heapsip holders "$host" --exe "$PROGRAMS/holders_heaps"
    dump_by_kernel kernel.core
    run -1 heapsip holders kernel.core --room 50M
    [[ $output == *"kernel.core: this needs"*"may take only"* ]]
    run -2 heapsip holders kernel.core --site make_list
    printf '\xb7' | dd of=kernel.core bs=1 seek=18 conv=notrunc status=none
    run -1 heapsip holders kernel.core
    [[ $output == *"another CPU"*"aarch64"* ]]
}

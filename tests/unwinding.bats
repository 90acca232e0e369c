#!/usr/bin/env bats
# Stacks are whole, without frame pointers.
load support/common
load support/library

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return 1
    record --sample-bytes 1 -- "$PROGRAMS/frames" "$PROGRAMS/libframes_plugin.so" leaf_of_plugin_one \
        "$PROGRAMS/libframes_plugin_two.so" leaf_of_plugin_two
    FINAL=$PWD/$(finals)
    export FINAL
}

# has_stack LEAF PATTERN: the one stack through LEAF is the pattern, followed by LEAF.
has_stack() {
    local stack
    stack=$(stack_of "$1" "$FINAL")
    echo "$stack"
    [[ ${stack%;keep_blocks} =~ ^$2\;$1$ ]]
}

MAIN='_start;[^[]*;main'

@test "stacks pass through alloca, realigned and huge frames, and assembly without tables" {
    has_stack leaf_of_alloca "$MAIN;with_alloca"
    has_stack leaf_of_realigned "$MAIN;realigned"
    has_stack leaf_of_large_frame "$MAIN;large_frame"
    has_stack leaf_of_assembly "$MAIN;without_tables"
}

@test "stacks pass through libc's callbacks and signal handlers on another stack" {
    has_stack leaf_of_callback "$MAIN;.*qsort.*;compare"
    has_stack leaf_of_signal "$MAIN;interrupted;.*raise.*;handler"
}

@test "threads and fibers end at their first function" {
    has_stack leaf_of_thread "[^[]*start_thread;thread_main"
    has_stack leaf_of_fiber fiber_main
}

@test "allocations before any constructor have their stack" {
    has_stack leaf_of_preinit '.*_dl_init.*;before_constructors'
}

@test "a library that replaces another at its address gets its own names and rules" {
    has_stack leaf_of_plugin_one "$MAIN;run_plugin"
    has_stack leaf_of_plugin_two "$MAIN;run_plugin"
}

@test "generated code in the place of a library that is being unloaded is not taken for it" {
    record --sample-bytes 1 -- "$PROGRAMS/unloading" "$PROGRAMS/libframes_plugin.so" leaf_of_plugin_one
    within "$(cumulative take_its_place "$(finals)")" 1000000 0
}

@test "a stack past 256 frames keeps the innermost, and says that it was cut" {
    has_stack leaf_of_recursion '\[stack too deep\](;recurse){255}'
}

@test "no frame is ours" {
    go tool pprof -raw "$FINAL" >raw.txt
    grep -q libc.so raw.txt
    run ! grep -E 'libheapsip|hs_[a-z]' raw.txt
}

@test "every walk in real programs equals libunwind's" {
    checked() {
        rm -f tally
        preloaded env LD_PRELOAD="$PROGRAMS/libheapsip_checked.so" HEAPSIP_COLLECTOR=none HEAPSIP_SAMPLE_BYTES=256 \
            WALK_TALLY="$PWD/tally" "$@" >/dev/null
        awk '{ same += $1; different += $2 } END { print same, different; exit !(same > 300 && different == 0) }' tally
    }
    export HEAPSIP_COLLECTOR=none
    echo '#include <regex>' >source.cc
    checked g++ -O2 -S source.cc
    checked clang++ -O2 -S source.cc
    # shellcheck disable=SC2016
    checked perl -MPOSIX -e 'my %table = map { $_ => "x" x $_ } 1 .. 3000'
    checked sqlite3 :memory: 'create table t as select hex(randomblob(99)) a from generate_series(1, 9999);
        create index i on t(a)'
    checked "$PROGRAMS/shifting_frames"
    checked git -C "$ROOT" grep --no-index --threads 4 -c heapsip profiler exporter tests
}

@test "a warm sample makes no system call" {
    calls() {
        strace -f -o calls.txt -e trace='!brk' env LD_PRELOAD="$LIBRARY" HEAPSIP_COLLECTOR=none HEAPSIP_SAMPLE_BYTES="$1" \
            HEAPSIP_LEDGERS="$PWD/ledgers" "$PROGRAMS/estimates" same-period
        wc -l <calls.txt
    }
    # Half a million samples against 120: only the first few are cold.
    (($(calls 16K) - $(calls 64M) < 20))
}

#!/usr/bin/env bats
# The heap of libgc, shared and linked in, from C and from Crystal.
load support/common
load support/stories

final() {
    compgen -G "out/*.${1:-*}.*/*.final.pb.gz"
}

@test "C: the list is blamed, the host's callback runs, and the heap is not in the mmap view" {
    for program in gc_list gc_list_static; do
        rm -rf out
        profile -- "$WORKLOADS/$program"
        grep -q getter_returns_own_callback=1 printed
        blames append_record 160640000 23
        at_most "$(mapped_bytes)" 0
    done
}

@test "Crystal: the session cache is blamed with its line, in debug, release and with libgc linked in" {
    run ! grep -q 'libgc\.so' <(ldd "$PROGRAMS/session_leak_static")
    for program in "$WORKLOADS"/session_leak{,_release} "$PROGRAMS/session_leak_static"; do
        rm -rf out
        profile -- "$program"
        blames SessionCache::store_session 160000000 23
        grep -q 'store_session (session_leak.cr:14)' summary
    done
}

@test "Crystal: out of memory, the holder is named apart from the call that failed" {
    GC_MAXIMUM_HEAP_SIZE=165M run -11 profile -- "$WORKLOADS/render_oom"
    within "$(cumulative History::remember out/*/*.alloc-failed.pb.gz)" 160000000 23
    grep -q '%  History::remember' summary
    grep -q 'failed, called from PageRenderer#render' summary
}

# Linked in, an aligned or debugging block counts with its padding.
@test "each entry point counts its block once" {
    for program in gc_cases gc_cases_static; do
        rm -rf out
        profile --sample-bytes 1 -- "$PROGRAMS/$program" entry-points
        (($(wc -l <printed) == 18))
        while read -r function; do
            echo "$program $function"
            [[ $program == *static && $function == via_@(kind|generic) ]] && continue
            within "$(cumulative "$function" --heap gc "$(final)")" 1000 "$([[ $program == *static ]] && echo 7 || echo 0)"
        done <printed
        (($(cumulative take_many --heap gc "$(final)") >= 64))
    done
}

@test "objects die when collected or freed, and not while uncollectable or revived by a finalizer" {
    for program in gc_cases gc_cases_static; do
        rm -rf out
        profile --sample-bytes 1 -- "$PROGRAMS/$program" lifetimes
        within "$(cat printed)" 2000 1
        at_most "$(cumulative drop_garbage "$(final)")" 10000
        at_most "$(cumulative drop_finalized "$(final)")" 10000
        at_most "$(cumulative free_by_hand "$(final)")" 0
        within "$(cumulative lose_uncollectable "$(final)")" 1000000 0
        within "$(cumulative drop_revived "$(final)")" 1000000 1
    done
}

@test "threads and a fork child each keep their own count, at a 4 KiB interval" {
    for program in gc_cases gc_cases_static; do
        rm -rf out
        profile --sample-bytes 4K -- "$PROGRAMS/$program" threads
        read -r parent child <printed
        within "$(cumulative keep_block "$(final "$parent")")" 4000000 14
        within "$(cumulative keep_block "$(final "$child")")" 1000000 28
        at_most "$(cumulative drop_garbage "$(final "$parent")")" 200000
    done
}

@test "a small allocation that fails is recorded before the host's own handler runs" {
    for program in gc_cases gc_cases_static; do
        rm -rf out
        profile -- "$PROGRAMS/$program" refused
        grep -q '^refused [0-9]' printed
        grep -q 'failed, called from ask_in_vain' summary
    done
}

@test "a stripped program's libgc and one that is opened later are said to be unseen" {
    strip -o stripped "$PROGRAMS/gc_cases_static"
    profile -- ./stripped lifetimes
    grep -q 'libgc is unseen: it is linked into a program that has no symbol table' summary
    local script='import ctypes; gc = ctypes.CDLL("libgc.so.1"); gc.GC_init(); gc.GC_malloc_uncollectable(50000000)'
    profile -- "$PYTHON" -c "$script"
    grep -q 'libgc is unseen: it was loaded with dlopen' summary
    rm -r out
    LD_PRELOAD=libgc.so.1 profile -- "$PYTHON" -c "$script"
    within "$(heapsip top --json --heap gc out | jq .total)" 50000000 0
}

#!/usr/bin/env bats
# The stacks of threads, in the mmap view.
load support/common
load support/library

stacks_of() {
    cumulative "$1" --heap mmap "${2:-out}"
}

@test "the stacks of stuck and of unjoined threads are charged to their pthread_create" {
    ulimit -s 2048
    record -- "$PROGRAMS/thread_cases" kept
    for site in stuck unjoined refused_join detached_but_running; do
        equal "$site $(stacks_of $site)" "$site $((10 * MIB))"
    done
    equal "$(stacks_of of_default_size)" $((40 * MIB))
    equal "$(stacks_of on_its_own_stack)" 0
    equal "$(total --heap mmap --type inuse_objects out)" 60
}

@test "a stack is released however its thread is joined, detached or ended" {
    record -- "$PROGRAMS/thread_cases" churn
    local final=(out/*/mmap/*.final.pb.gz)
    equal "$(total "${final[0]}")" 0
    equal "$(cumulative churner --type alloc_objects "${final[0]}")" $((4 * 50 * 12))
}

@test "a fork's child does not keep the stacks of its parent's threads" {
    record -- "$PROGRAMS/thread_cases" forked
    for final in out/*/mmap/*.final.pb.gz; do
        echo "$(stacks_of stuck "$final") $(stacks_of unjoined "$final")"
    done | sort >found
    equal "$(xargs <found)" "0 $MIB $((10 * MIB)) 0"
}

@test "the host's keys keep their numbers, and a short-lived child leaves no folder for its threads alone" {
    # shellcheck disable=SC2016
    record -- sh -c '"$0" first-key && "$0" kept && true' "$PROGRAMS/thread_cases"
    run ! finals thread_cases
}

@test "threads that pile up are a leak, and threads that come and go beside a pool are none" {
    record --every 100ms -- "$PROGRAMS/thread_cases" pile-up
    heapsip leaks --json out | jq -e '.verdict == "leak" and [.leaks[].site] == ["create"]'
    heapsip leaks out | grep -E 'the stacks of [0-9]+ threads'
    rm -r out
    record --every 100ms -- "$PROGRAMS/thread_cases" pool
    heapsip leaks --json out | jq -e '.verdict == "no-leak"'
}

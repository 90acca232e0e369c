#!/usr/bin/env bats
# The heaps of Erlang's VM, with the user's functions on the stacks.
load support/common
load support/stories

largest_final() {
    echo "$(sed -n "s/.*the largest has its own in //p" summary)"/*.final.pb.gz
}

story() {
    profile "${@:2}" -- erl -noshell -pa "$PROGRAMS" -s erlang_stories main "$1"
}

@test "binaries that headers pin are blamed on their maker, and erlang:memory still works" {
    WORKLOAD_SECONDS=5 profile -- erl -noshell -pa "$WORKLOADS" -s binary_hold main
    within "$(sed -n 's/.*vm_binary_bytes=//p' printed)" 160000000 2
    blames binary_hold:keep_header/1 160000000 23
    [[ $(jq -r '.leaks[0].stack | index("binary_hold:serve/3")' verdict.json) != null ]]
    at_most "$(mapped_bytes)" 0
}

@test "a growing table is blamed on its writer, at a 4 KiB interval" {
    story table --sample-bytes 4K
    blames erlang_stories:insert_row/1 64000000 2
    holds erlang_stories:insert_row/1 64000000 2 --heap ets
}

@test "unread messages are blamed on their sender" {
    story mailbox --sample-bytes 64K
    blames erlang_stories:send_unread/1 64000000 10
}

@test "a growing state is charged to its process's code, also when a dirty scheduler collects it" {
    story state --sample-bytes 64K
    within "$(cumulative erlang_stories:keep_state/1 --heap process "$(largest_final)")" \
        "$(sed -n 's/.*processes=//p' printed)" 15
    [[ $(heapsip leaks --json out | jq -r '[.leaks[].site] | join(" ")') != *churn* ]]
}

@test "a state that stops growing is no leak" {
    story bounded
    heapsip leaks --fail out
}

@test "with the allocators disabled, binaries count once, under malloc" {
    ERL_FLAGS='+MBe false' profile -- erl -noshell -pa "$WORKLOADS" -s binary_hold main
    holds binary_hold:keep_header/1 160000000 23
    holds binary_hold:keep_header/1 160000000 23 --heap malloc
}

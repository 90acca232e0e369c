#!/usr/bin/env bats
# The heaps of Erlang's VM, with the user's functions on the stacks.
# OTHER_ERLANG names an installation to try in the place of Debian's.
load support/common
load support/stories

PATH=${OTHER_ERLANG:+$OTHER_ERLANG/bin:}$PATH
# Schedulers that spin yield the CPU at each turn, which makes a story take minutes on a busy machine.
export ERL_ZFLAGS="+sbwt none +sbwtdcpu none +sbwtdio none"

setup_file() {
    erlc -Werror -o "$BATS_FILE_TMPDIR" "$ROOT"/tests/{programs/erlang_stories,workloads/binary_hold}.erl
}

largest_final() {
    echo "$(heapsip top out 2>&1 | sed -n 's/^heapsip: using \(.*\), the .*/\1/p')"/*.final.pb.gz
}

story() {
    profile "${@:2}" -- erl -noshell -pa "$BATS_FILE_TMPDIR" -s erlang_stories main "$1"
}

@test "erlang: binaries that headers pin are blamed on their maker, and erlang:memory still works" {
    WORKLOAD_SECONDS=5 profile -- erl -noshell -pa "$BATS_FILE_TMPDIR" -s binary_hold main
    within "$(sed -n 's/.*vm_binary_bytes=//p' printed)" 160000000 2
    blames binary_hold:keep_header/1 160000000 23
    [[ $(jq -r '.leaks[0].stack | index("binary_hold:serve/3")' verdict.json) != null ]]
    # All that the VM maps backs its heaps, apart from the stacks of its threads.
    [[ $(heapsip top --json --heap mmap --ignore thr_create out | jq .total) == 0 ]]
    heapsip top out >shown
    grep -E ' binary_hold:keep_header/1 +binary_hold.erl:37$' shown
    run -1 grep -E "Erlang's heaps|Erlang runs|unknown to heapsip" shown
}

@test "erlang: a growing table is blamed on its writer, at a 4 KiB interval" {
    story table --sample-bytes 4K
    blames erlang_stories:insert_row/1 64000000 2
    holds erlang_stories:insert_row/1 64000000 2 --heap ets
}

@test "erlang: unread messages are blamed on their sender" {
    story mailbox --sample-bytes 64K --every 200ms
    blames erlang_stories:send_unread/1 64000000 10
}

@test "erlang: a growing state is charged to its process's code, also when a dirty scheduler collects it" {
    story state --sample-bytes 64K
    within "$(cumulative erlang_stories:keep_state/1 --heap process "$(largest_final)")" \
        "$(sed -n 's/.*processes=//p' printed)" 15
    [[ $(heapsip leaks --json out | jq -r '[.leaks[].site] | join(" ")') != *churn* ]]
}

@test "erlang: a state that stops growing is no leak" {
    story bounded
    heapsip leaks --fail out
}

@test "erlang: with the allocators disabled, binaries count once, under malloc" {
    ERL_FLAGS='+MBe false' profile -- erl -noshell -pa "$BATS_FILE_TMPDIR" -s binary_hold main
    holds binary_hold:keep_header/1 160000000 23
    holds binary_hold:keep_header/1 160000000 23 --heap malloc
}

@test "erlang: the state of a gen_server is charged to its module, whatever code runs when it is collected" {
    story server --sample-bytes 64K --budget 0
    within "$(cumulative 'erlang_stories:init/1 [process heap]' --heap process "$(largest_final)")" \
        "$(sed -n 's/.*server=//p' printed)" 5
}

@test "erlang: atoms and code that are made while every block is sampled do no harm" {
    timeout -s KILL 120 heapsip run --quiet --out out --sample-bytes 1 --budget 0 -- \
        erl -noshell -pa "$BATS_FILE_TMPDIR" -s erlang_stories atoms
    (($(cumulative erlang_stories:make_atom/1 out) > 20000 * 30))
}

@test "erlang: where writable code is forbidden it runs, and a note explains the missing names" {
    "$PROGRAMS/no_writable_code" mdwe heapsip run --quiet --out out --budget 0 -- \
        erl -noshell -pa "$BATS_FILE_TMPDIR" -s binary_hold main
    within "$(heapsip top --json --heap binary out | jq .total)" 160000000 25
    heapsip leaks out | tr '\n' ' ' | grep 'names of its functions are missing.*writable code is forbidden'
}

@test "erlang: it also runs where the command itself forbids writable code" {
    run -0 heapsip run --quiet --out out -- "$PROGRAMS/no_writable_code" mdwe \
        erl -noshell -eval 'io:format("ran"), halt().'
    [[ $output == ran ]]
}

@test "elixir: functions are spelled as Elixir does, with their lines" {
    profile --budget 0 -- elixir "$ROOT/tests/scripts/shop.exs"
    within "$(cumulative 'Sessions.init/1 [process heap]' "$(largest_final)")" "$(cat printed)" 10
    heapsip top "$(largest_final)" >shown
    grep -E '20.0 MB .* Shop.Cart.fill!/1 +shop.exs:9$' shown
    grep -E '20.0 MB .* anonymous fn/1 in Shop.Cart.fill_each/1 +shop.exs:10$' shown
}

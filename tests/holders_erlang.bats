#!/usr/bin/env bats
# `heapsip holders erl_crash.dump`, on dumps that a real VM writes.
load support/common
load support/holders

setup_file() {
    export BIG=$BATS_FILE_TMPDIR/big.dump WAYS=$BATS_FILE_TMPDIR/ways.dump
    local beams=$BATS_FILE_TMPDIR
    [[ -z ${OTHER_ERLANG:-} ]] || export PATH=$OTHER_ERLANG/bin:$PATH
    erlc -Werror -o "$beams" "$ROOT/tests/workloads/binary_hold.erl" "$ROOT/tests/programs/holders_dump.erl"
    ERL_CRASH_DUMP=$BIG WORKLOAD_CRASH_DUMP=1 erl -noshell -pa "$beams" -s binary_hold main &>/dev/null || true
    ERL_CRASH_DUMP=$WAYS erl -noshell -pa "$beams" -s holders_dump main &>/dev/null || true
}

@test "the process whose sub-binaries pin 160 MB is named, in little memory" {
    ask "$BIG"
    retains 'header_store <[0-9.]+>' process 160 2
    holds '.holders[0].pinned == {binaries: 1600, bytes: 160000000, used: 204800} and .cut == false'
    holds '.binary_memory | .claimed - .explained == .gap and .gap >= 0 and .gap < 20e6'
    holds ".memory.explained == .total and .memory.claimed == $(grep -m 1 '^total: ' "$BIG" | cut -d ' ' -f 2)"
    run -0 prlimit --data=20000000 heapsip holders "$BIG" -o tree.folded
    [[ $output == *"sub-binaries of 204.8 kB pin 160.0 MB"*"Largest ETS tables"*"leaves a gap of"* ]]
    grep -q '^header_store <[0-9.]*>;binaries through its stack 160000000$' tree.folded
}

@test "stacks, dictionaries, mailboxes, persistent terms and tables; a shared binary counts once" {
    ask "$WAYS"
    retains 'slicer .*' process 1
    retains 'keeper .*' process 2
    retains 'laggard .*' process 3
    retains '.shared.' shared 5 0.01
    retains '.persistent terms.*' literals 6
    holds '[.holders[] | select(.binary_bytes > 5e5 and .through) | .through | to_entries | max_by(.value).key] ==
        ["mailbox", "dictionary", "stack"]'
    holds '.holders[] | select(.kind == "shared").shared_by[0] |
        .bytes == 5e6 and (.roots | map(split(" ")[0])) == ["sharer", "other_sharer"]'
    holds 'first(.holders[] | select(.kind == "ets")) |
        .root == "ETS table books" and .blocks == 50000 and .retained > 2e6 and (.owner | startswith("librarian"))'
    holds '.slogan == "asked for" and all(.notes[]; test("damaged") | not)'
    holds '([.owners[].bytes] | add) + .unreachable == .total'
    run -0 heapsip holders "$WAYS"
    [[ $output == *"4.0 MB  more is pinned by closure"* && $output != *"more is pinned by slicer"* ]]
}

@test "a node that ran out of atoms: the slogan, and the table's size" {
    erl +t 100000 -noshell -eval '[list_to_atom("name_" ++ integer_to_list(N)) || N <- lists:seq(1, 200000)]' &>/dev/null || true
    ask erl_crash.dump
    retains '.atom table.' atoms "$(sed -n 's/^atom: //p' erl_crash.dump | awk '{ printf "%.6f", $1 / 1e6 }')" 0
    holds 'first(.holders[] | select(.kind == "atoms")).blocks >= 100000'
    run -0 heapsip holders erl_crash.dump
    [[ ${lines[1]} == "The VM stopped with: no more index entries in atom_tab (max=100000)" ]]
    [[ $output == *"its limit is 100000. Atoms are never freed"* ]]
}

@test "a dump without Memory: lines, as R15 wrote them, is counted by its words" {
    printf '%s\n' =erl_crash_dump:0.1 'System version: Erlang R15B01 (erts-5.9.1) [source] [64-bit]' '=proc:<0.1.0>' \
        'Name: old' 'Heap fragment data: 5' 'Stack+heap: 1000' 'OldHeap: 200' =end >old.dump
    ask old.dump
    holds '.holders[0].retained == 9640 and any(.notes[]; test("before R16"))'
}

@test "a cut dump gives what it has, and says so" {
    head -c 107000000 "$BIG" >cut.dump
    ask cut.dump
    retains 'header_store .*' process 80 3
    holds '.cut and (.holders[0].unsized_binaries | . > 700 and . < 900)'
    heapsip holders cut.dump | grep 'was cut short'
    for bytes in 30 5000 120001 400003; do
        head -c "$bytes" "$WAYS" | ask -
        holds .cut
    done
    ERL_CRASH_DUMP_BYTES=9000000 erl -noshell -pa "$BATS_FILE_TMPDIR" -s holders_dump main &>/dev/null || true
    ask erl_crash.dump
    holds .cut
    retains 'laggard .*' process 3
}

@test "gzip, CRLF and a byte-order mark change nothing" {
    heapsip holders --json "$WAYS" >plain.json
    gzip -1 <"$WAYS" >dump.gz
    { printf '\xef\xbb\xbf\r\n' && sed 's/$/\r/' "$WAYS"; } >windows.dump
    for file in dump.gz windows.dump; do
        heapsip holders --json "$file" | cmp - plain.json
    done
    head -c 50000 dump.gz | ask -
    holds .cut
}

@test "names stay text, and damage is counted" {
    printf '=erl_crash_dump:0.5\n=proc:<0.1.0>\nName: \033[2J<b>\xff\nMemory: 10\nBinVHeap: lots\n=end\n' >odd.dump
    run -0 heapsip holders odd.dump -o odd.svg
    [[ $output == *'\x1b[2J<b>'*"1 damaged lines"* ]]
    "$PYTHON" -c 'import xml.dom.minidom; xml.dom.minidom.parse("odd.svg")'
}

@test "what is not a crash dump is refused by name" {
    touch empty
    for file in empty "$BATS_FILE_TMPDIR/holders_dump.beam" /dev/zero; do
        run -1 heapsip holders "$file"
        [[ $output == *"$file: is not an Erlang crash dump"* ]]
    done
    run -1 heapsip holders missing
    [[ $output == *"missing: No such file"* ]]
    run -2 heapsip holders "$WAYS" --site x
}

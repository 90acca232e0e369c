#!/usr/bin/env bats
# The ledger's file: on other file systems, when it is full, and when no collector comes for it.
load support/common
load support/library

teardown() {
    exec 7>&-
    [[ -z ${mounted-} ]] || umount --lazy "$mounted"
}

mount_ledgers() {
    mkdir -p ledgers
    mount "$@" ledgers
    mounted=$PWD/ledgers
}

mount_overlay() {
    mkdir lower upper work
    mount_ledgers -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay
}

# pause_at_input COMMAND...: runs it in the background until it waits for input. `go_on` ends that input.
pause_at_input() {
    mkfifo input
    "$@" <input >printed 3>&- &
    host=$!
    exec 7>input
    eventually grep -q waiting printed
}

go_on() {
    echo >&7
    wait "$host"
}

living() {
    "$@" heapsip ps --json --ledgers ledgers | jq '.processes | length'
}

living_are() {
    [[ $(living) == "$1" ]]
}

ledger_mib() {
    du --summarize --block-size=1M ledgers | cut -f 1
}

@test "on overlayfs a daemon lives until it ends, and has its whole history" {
    mount_overlay
    HEAPSIP_EVERY=100ms pause_at_input preloaded "$PROGRAMS/ledger_cases" daemon
    eventually exists 'out/*/*3.periodic.pb.gz'
    local folder=(out/*/*3.periodic.pb.gz)
    run ! exists "$(dirname "${folder[0]}")/*.final.pb.gz"
    go_on
    eventually exists "$(dirname "${folder[0]}")/*.final.pb.gz"
    equal "$(cumulative later_keeps "$(dirname "${folder[0]}")"/*.final.pb.gz)" $((32 * MIB))
}

@test "on overlayfs a host is seen to live from a sidecar's namespaces and from outside, and to die at exec" {
    mount_overlay
    HEAPSIP_COLLECTOR=none pause_at_input preloaded sh -c 'exec "$@"' - "$PROGRAMS/ledger_cases" daemon
    eventually living_are 1
    equal "$(living unshare --pid --fork --mount-proc)" 1
    equal "$(living unshare --ipc)" 1
    go_on
    eventually living_are 0
}

@test "with no collector, dead ledgers stay under their cap, and the longest-lived one is kept" {
    export HEAPSIP_COLLECTOR=none
    mount_ledgers -t tmpfs -o size=1G,mode=700 tmpfs
    preloaded "$PROGRAMS/ledger_cases" forks </dev/null >printed
    preloaded "$PROGRAMS/ledger_cases" forks </dev/null >printed
    # A trim comes once in 30 forks on average, and 12 MiB are over 300 forks: a false alarm has a chance below 1e-4.
    (($(ledger_mib) >= 15 && $(ledger_mib) <= 28))
    heapsip collect --once --out out --ledgers ledgers
    equal "$(for final in $(finals); do zgrep -al 'ended processes were removed unread' "$final"; done | wc -l)" 2
}

@test "in a small file system, dead ledgers leave most of the room" {
    mount_ledgers -t tmpfs -o size=16M,mode=700 tmpfs
    HEAPSIP_COLLECTOR=none preloaded "$PROGRAMS/ledger_cases" forks </dev/null >printed
    (($(ledger_mib) <= 8))
}

@test "a forking host replaces a collector that was killed, and sees no child of it" {
    pause_at_input preloaded "$PROGRAMS/ledger_cases" forks
    eventually exists 'ledgers/*.socket'
    kill -KILL "$(pgrep -f "heapsip collect --detached --out $PWD/out ")"
    sleep 1.1 # the least pause between two collectors
    go_on
    no_ledgers() { ! exists 'ledgers/*.ledger'; }
    eventually no_ledgers
    (($(finals | wc -l) >= 1))
}

@test "200,000 labels leave room for the name of a library that is loaded later" {
    PLUGIN=$PROGRAMS/libframes_plugin.so record --sample-bytes 1 -- "$PROGRAMS/ledger_cases" labels
    equal "$(cumulative leaf_of_plugin_one "$(finals)")" 1000
    fact note "$(finals)" | grep 'no room for more labels'
}

@test "a pool past the last heap leaves a note" {
    record -- "$PROGRAMS/ledger_cases" pools
    fact note "$(finals)" | grep 'no room for more heaps'
}

@test "a refused size stays with its own stack when two threads fail at once" {
    local round profile size other
    for round in {1..10}; do
        record --out "out$round" -- "$PROGRAMS/ledger_cases" failures
        for profile in $(compgen -G "out$round/*/*.alloc-failed.pb.gz"); do
            size=$(fact failed_size "$profile")
            other=$( ((size % 2)) && echo refused_even || echo refused_odd)
            equal "$(cumulative "$other" --type alloc_objects "$profile")" 0
        done
    done
    exists 'out*/*/*.alloc-failed.pb.gz'
}

@test "a time namespace changes no age" {
    local offset elapsed
    for offset in -"$(cut -d . -f 1 /proc/uptime)" 100000; do
        rm -rf out
        SECONDS=0
        record -- unshare --time --monotonic "$offset" --fork sleep 1.5
        elapsed=$(fact elapsed "$(finals sleep)")
        ((elapsed > 1000000000 && elapsed / 1000000000 <= SECONDS + 1))
    done
}

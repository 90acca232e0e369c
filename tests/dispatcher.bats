#!/usr/bin/env bats
# `collect --systemd` without systemd, where only root's ledgers are believed. tests/systems/systemd.bats has the rest.
# shellcheck disable=SC2154 # `start` sets pid.
load support/common
load support/collector

start_dispatcher() {
    mkdir -p ledgers
    start heapsip collect --systemd
    dispatcher=$pid
}

# as_unit NAME COMMAND...: sets `unit` to that command with the drop-in's variables.
as_unit() {
    unit=(env LD_PRELOAD="$LIBRARY" HEAPSIP_COLLECTOR=none HEAPSIP_SAMPLE_BYTES=1K HEAPSIP_OUT="$PWD/out/$1" "${@:2}")
}

@test "each unit gets a folder and a collector, which is replaced if it is killed and ends after the unit" {
    start_dispatcher
    as_unit first HEAPSIP_EVERY=100ms puppet hold 3 await go && start "${unit[@]}"
    eventually exists 'out/first/*/*.periodic.pb.gz'
    kill -KILL "$(pgrep -P "$dispatcher")"
    as_unit 'db@15\x2dmain' puppet hold 5 && "${unit[@]}"
    touch go
    eventually has_at_least 2 'out/*/*/*.final.pb.gz'
    [[ $(cumulative hold out/first) == 3000000 && $(cumulative hold 'out/db@15\x2dmain') == 5000000 ]]
    [[ $(stat -c %a out out/first | xargs) == '755 700' ]]
    grep 'the collector of first.service was killed by signal 9' said
    eventually is_empty ledgers/heapsip-units.*
    run -1 pgrep -P "$dispatcher"
}

@test "SIGTERM ends it while units live, and the next one carries on" {
    start_dispatcher
    as_unit server HEAPSIP_EVERY=100ms puppet hold 3 await go && start "${unit[@]}"
    eventually exists 'out/server/*/*.periodic.pb.gz'
    kill -TERM "$dispatcher"
    wait "$dispatcher"
    touch go
    wait "$pid"
    run ! exists 'out/server/*/*.final.pb.gz'
    start_dispatcher
    eventually exists 'out/server/*/*.final.pb.gz'
}

@test "ledgers stay where their process can cap them while its collector is stalled" {
    start_dispatcher
    as_unit server HEAPSIP_EVERY=100ms puppet await go && start "${unit[@]}"
    eventually exists 'out/server/*/*.periodic.pb.gz'
    collector=$(pgrep -P "$dispatcher")
    started+=("$collector")
    kill -STOP "$collector"
    as_unit server puppet && "${unit[@]}"
    eventually has_at_least 2 'ledgers/*/server/*.ledger'
    sleep 1.1
    "${unit[@]}"
    as_unit other puppet && "${unit[@]}"
    eventually exists 'out/other/*/*.final.pb.gz'
    [[ $(count 'ledgers/*.ledger') == 1 ]]
    kill -CONT "$collector"
    eventually has_at_least 2 'out/server/*/*.final.pb.gz'
}

@test "a ledger for another output folder is left alone" {
    as_unit ../elsewhere puppet && "${unit[@]}"
    as_unit server puppet && "${unit[@]}"
    start_dispatcher
    eventually exists 'out/server/*/*.final.pb.gz'
    [[ $(count 'ledgers/*.ledger') == 1 && $(ls out) == server && ! -e elsewhere ]]
}

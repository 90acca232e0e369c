#!/usr/bin/env bats
# The one end-to-end story of `make check`: it needs no root, no runtime and no browser.
load support/common

@test "a leaking server is recorded, its leak is named, and its pages are drawn" {
    HEAPSIP_SEED=1 heapsip run --out out --ledgers ledgers --every 250ms --sample-bytes 64K -- "$BUILD/examples/shop" 2>summary
    grep 'open_session (shop.cc:[0-9]*) leaks' summary
    run -1 heapsip leaks --fail --json -o verdict.json out
    [[ $(jq -r '.verdict, .leaks[].site' verdict.json | xargs) == "leak open_session" ]]
    within "$(jq '.leaks[0].bytes' verdict.json)" 64000000 10
    heapsip flamegraph out -o flamegraph.svg
    heapsip report out -o report.html
    grep -q open_session flamegraph.svg
    grep -q open_session report.html
}

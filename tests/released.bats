#!/usr/bin/env bats
# The two promises: what a release stored opens whole, and what was written against it keeps working.
# Each folder of tests/released/ was made by tests/released/record, with the release of that commit.
load support/common
load released/shop

teardown() {
    kill_shop
}

# keeps FILE: each of its lines is in standard input too.
keeps() {
    local missing
    missing=$(LC_ALL=C comm -23 <(LC_ALL=C sort "$1") <(LC_ALL=C sort))
    [[ -s $1 && -z $missing ]] || { echo "missing: $missing" && return 1; }
}

@test "every profile of a released output folder has its totals, and the folder its verdict" {
    for release in "$RELEASED"/*/; do
        "$RELEASED/describe" contents "$release/out" | diff - "$release/out.txt"
        heapsip leaks --json "$release/out" >verdict.json
        [[ $(jq -r '.verdict, .leaks[].site' verdict.json | xargs) == "leak open_session" ]]
        within "$(jq '.leaks[0].bytes' verdict.json)" 40000000 1
        heapsip report "$release/out" -o report.html
        grep -q open_session report.html
    done
}

@test "a ledger that a kill left under a release gives the same profiles" {
    for release in "$RELEASED"/*/; do
        rm -rf left out
        mkdir -m 700 left
        tar -xzf "$release/ledger.tar.gz" -C left --no-same-owner
        heapsip collect --once --out out --ledgers left
        "$RELEASED/describe" contents out | diff - "$release/ledger.txt"
        go tool pprof -tags out/*/*.final.pb.gz | grep tenant-7
    done
}

@test "a release's flags, JSON fields, routes and metrics are all there, and a program built with its header is recorded" {
    for release in "$RELEASED"/*/; do
        rm -rf out
        build_shop "$release"
        describe_interface "$release/out" >interface.txt
        keeps "$release/interface.txt" <interface.txt
        [[ $(heapsip top --json --heap tickets out/*/*.final.pb.gz | jq .total) == 5940000 ]]
        go tool pprof -tags out/*/*.final.pb.gz | grep tenant-7
    done
}

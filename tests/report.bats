#!/usr/bin/env bats
# `heapsip report` in Chromium. The cases are in browser/report.mjs.
load support/common
load support/cgroup

teardown() {
    [[ -z ${LIMITED-} ]] || remove_cgroup
}

in_browser() {
    node "$ROOT/tests/browser/run.mjs" report "$1" html
}

@test "the verdict comes first, reads without scripts, and links to the flame graph" {
    in_browser verdict
}

@test "the timeline marks the peak and the end; a click picks a moment and a drag a diff" {
    in_browser moments
}

@test "a peak takes its place in time, and shares its survivors with other moments" {
    in_browser peak
}

@test "the split of RSS, sizes, ages and notes follow the moment" {
    in_browser charts
}

@test "direct mappings have their own view, and filters apply" {
    in_browser mappings
}

@test "a run with only a peak and a final profile opens on the peak" {
    in_browser short
}

@test "markup, quotes and terminal escapes stay text in a report" {
    in_browser names
}

@test "a week of history is thinned into a small page that says so" {
    in_browser week
}

@test "the page says how the process ended, and marks it" {
    in_browser ends
}

@test "a real kill by a cgroup and a real failed allocation reach the page" {
    make_cgroup 64M
    run -137 heapsip run --out killed -- "${LIMITED[@]}" "$PROGRAMS/puppet" fill 40 request fill 200
    # shellcheck disable=SC2016
    run -134 heapsip run --out refused -- sh -c 'ulimit -v 2000000; exec "$0" overreach 3000000000 raise 6' \
        "$PROGRAMS/puppet"
    heapsip report killed/puppet.* -o killed.html
    heapsip report refused/puppet.* -o refused.html
    in_browser realEnds
}

@test "bands, churn, the search and the labels agree with the verdict" {
    in_browser oneTruth
}

@test "RSS that was read at another time is not given for a peak" {
    in_browser unmeasured
}

@test "the page masks secrets, and tells of damage, a missing moment and --since" {
    in_browser cautions
}

@test "the owner's path stands under the leak" {
    in_browser owner
}

@test "the demo records a real leak, and its three files show it" {
    run -0 "$ROOT/scripts/demo" "$BUILD" .
    [[ $output == *"$PWD/report.html"* ]]
    in_browser demo
}

@test "report names a folder that has no profiles, and refuses other formats" {
    mkdir empty
    run -1 heapsip report empty -o report.html
    [[ $output == *empty* && ! -e report.html ]]
    run -2 heapsip report empty -o report.pdf
    [[ $output == *'report.pdf: the name must end in .html'* ]]
}

#!/usr/bin/env bats
# The main cases of viewer.bats, in Firefox.
load support/common

in_firefox() {
    node "$ROOT/tests/browser/run.mjs" --firefox "$@"
}

@test "in Firefox, the SVG zooms, searches, switches, takes keys and keeps names as text" {
    in_firefox flamegraph zoom,search,tooltip,views,keyboard,diff,deep,names svg
}

@test "in Firefox, the SVG fits a narrow window and an object, and follows the mouse" {
    in_firefox devices narrow,mouse,history,embedded svg
}

@test "in Firefox, the HTML page turns and folds stacks, and finds every match" {
    in_firefox stacks oneFunction,fold,hiddenMatches html
}

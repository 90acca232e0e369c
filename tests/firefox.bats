#!/usr/bin/env bats
# The main cases of viewer.bats, in Firefox.
load support/common

in_firefox() {
    node "$ROOT/tests/browser/run.mjs" --firefox "$@"
}

@test "in Firefox, the SVG zooms, searches, takes keys, draws a diff, and fits a narrow window and an object" {
    in_firefox flamegraph,devices zoom,search,keyboard,diff,narrow,mouse,embedded svg
}

@test "in Firefox, the HTML page has tooltips, and turns and folds stacks" {
    in_firefox flamegraph,stacks tooltip,fold html
}

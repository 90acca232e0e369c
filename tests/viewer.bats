#!/usr/bin/env bats
# Flame graphs in Chromium. The cases are in browser/flamegraph.mjs.
load support/common

in_both_formats() {
    node "$ROOT/tests/browser/run.mjs" flamegraph "$1" html svg
}

@test "a click zooms, and the breadcrumb and Back lead out again" {
    in_both_formats zoom
}

@test "search gives the matched share, and Enter goes to the widest match" {
    in_both_formats search
}

@test "the tooltip has the whole name, its lines, every type, and the same interval as top" {
    in_both_formats tooltip
}

@test "types, heaps and the callers view switch, and the fragment keeps the view" {
    in_both_formats views
}

@test "the keyboard alone moves, zooms, searches and switches" {
    in_both_formats keyboard
}

@test "colours tell user, library and runtime code apart, in light and dark" {
    in_both_formats colours
}

@test "markup, quotes and terminal escapes in names stay text" {
    in_both_formats names
}

@test "without scripts, the SVG has true widths, hover text and labels that fit" {
    node "$ROOT/tests/browser/run.mjs" flamegraph still svg
}

@test "a diff is red and blue, and shows stacks that vanished" {
    in_both_formats diff
}

@test "a diff of one process cancels the noise of its survivors" {
    in_both_formats noise
}

@test "other units, negative and huge values, and an empty profile draw" {
    in_both_formats foreign
}

@test "a stack 1,000 frames deep draws to its end" {
    in_both_formats deep
}

@test "in a large profile, sums equal top's and every frame can be reached" {
    in_both_formats large
}

@test "flamegraph picks the format by extension, and refuses others before it reads" {
    echo 'main;work 3' >work.folded
    heapsip flamegraph work.folded -o GRAPH.SVG --title 'My <title>'
    [[ $(xmllint --xpath 'string(/*/*[1])' GRAPH.SVG) == 'My <title>' ]]
    heapsip flamegraph - -o - <work.folded | xmllint --noout -
    run -0 heapsip flamegraph work.folded
    [[ $output == *flamegraph.html* && $(head -n 1 flamegraph.html) == '<!DOCTYPE html>' ]]
    run -2 heapsip flamegraph absent -o graph.png
    [[ $output == *'graph.png: the name must end in .svg or .html'* ]]
}

@test "flamegraph names a missing source, and keeps the earlier picture" {
    echo earlier >graph.svg
    run -1 heapsip flamegraph absent.pb.gz -o graph.svg
    [[ $output == *absent.pb.gz* && $(<graph.svg) == earlier ]]
}

#!/usr/bin/env bats
# Flame graphs in Chromium. The cases are in browser/.
load support/common

in_both_formats() {
    in_browser flamegraph "$1" html svg
}

# in_browser FILE[,FILE]... CASE[,CASE]... FORMAT...
in_browser() {
    node "$ROOT/tests/browser/run.mjs" "$@"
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
    in_browser flamegraph still svg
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

@test "the callers view starts at the site or at one function, and libraries fold" {
    in_browser stacks callers,oneFunction,fold,namesakes,packages html
}

@test "an exact name wins a search, one site can be selected, and every match can be found" {
    in_browser stacks exactNames,oneSite,hiddenMatches html
}

@test "a page names its filter, its files and each note once, tells new from grown, and stays readable at extremes" {
    in_browser captions filters,diffNotes,fates,notesOnce,extremes,towers svg
}

@test "the viewer writes every size, time and interval as top does" {
    node "$ROOT/tests/browser/numbers.mjs"
}

@test "a phone gets a readable trail, and details by tap" {
    in_browser devices narrow,touch html svg
}

@test "the tooltip and clicks follow the mouse, keys outlive the controls, and an object has its size" {
    in_browser devices mouse,doubleClick,keys,history,embedded svg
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

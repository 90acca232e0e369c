#!/usr/bin/env bats
# Native memory that leaks under Node, the JVM and cgo is blamed on the user's JavaScript, Java or Go function.
load support/common
load support/stories
load support/foreign

# leaks_in COMMAND...: records a program that may end by a signal.
leaks_in() {
    profile --every 500ms --sample-bytes 64K -- "$@" || true
    heapsip leaks out >verdict.txt
}

# shellcheck disable=SC2016 # The backticks are text.
# The flags that the verdict names, as a user would copy them.
advised_flags() {
    tr -s '\n ' ' ' <verdict.txt | grep -oP 'Start (Node|Java) with `\K[^`]+' | head -n 1
}

teardown() {
    local folder
    for folder in "$BATS_TEST_TMPDIR"/out/*; do
        rm -f "/tmp/perf-$(cut -d . -f 3 <<<"${folder##*/}").map"
    done
}

@test "cgo: the stack goes on into the goroutine, with and without symbols" {
    go_story
}

@test "Node: the verdict names the flags that it needs, and with them the function" {
    leaks_in node "$FOREIGN/buffers.js"
    [[ -z $(compgen -G 'isolate-*') ]]
    flags=$(advised_flags)
    [[ -n $flags ]]
    rm -r out
    NODE_OPTIONS=$flags leaks_in node "$FOREIGN/buffers.js"
    blames keepBuffer 120000000 5
    grep 'keepBuffer (buffers.js:4)' verdict.txt
    run ! grep 'Start Node with `' verdict.txt
}

@test "Java: the same, and names that come at exit serve the earlier profiles" {
    javac -d . "$FOREIGN/Deflaters.java"
    leaks_in java -XX:+UseSerialGC Deflaters
    read -ra flags < <(advised_flags)
    rm -r out
    # Only compiled methods have names, so this one is compiled at once.
    leaks_in java -XX:+UseSerialGC -XX:CompileCommand='CompileThresholdScaling,Deflaters::forget,0.001' -Xbatch "${flags[@]}" Deflaters
    blames Deflaters.forget 107000000 15
    periodic=(out/*/*.periodic.pb.gz)
    run ! zgrep -aq 'Deflaters.forget' "${periodic[-2]}"
    (($(cumulative Deflaters.forget "${periodic[-2]}") > 50000000))
    run ! grep 'Start Java' verdict.txt
}

#!/usr/bin/env bats
# top, diff and leaks on profiles of real programs, and beside `go tool pprof`.
# shellcheck disable=SC2154 # bats sets $stderr
load support/common

setup_file() {
    export RECORDED=$BATS_FILE_TMPDIR HEAPSIP_SEED=1
    # A busy machine makes a fast run fall behind and catch up, which is no longer a steady leak.
    WORKLOAD_SECONDS=10 heapsip run --quiet --out "$RECORDED/plain" -- "$BUILD/tests/workloads/warmup_vs_leak" >/dev/null
    WORKLOAD_SECONDS=10 heapsip run --quiet --out "$RECORDED/often" --every 500ms -- "$BUILD/tests/workloads/warmup_vs_leak" >/dev/null
    heapsip run --quiet --out "$RECORDED/holders" --every 200ms -- "$BUILD/tests/workloads/holders" >/dev/null
}

# pprof_total ARGUMENTS...: the sum of the flat column, if pprof gives no warning.
pprof_total() {
    go tool pprof -top -unit=byte -nodefraction=0 "$@" 2>warnings |
        awk '$2 ~ /%$/ && $1 != "flat%" { total += $1 } END { printf "%.0f\n", total }'
    [ ! -s warnings ] || cat warnings
}

@test "leaks names log_request alone, with and without periodic profiles" {
    for folder in plain often; do
        heapsip leaks --json "$RECORDED/$folder" >verdict.json
        [ "$(jq -c '[.leaks[].site]' verdict.json)" = '["log_request"]' ]
        [ "$(jq -c '.leaks[0].stack | index("main") < index("log_request")' verdict.json)" = true ]
        within "$(jq '.leaks[0].bytes' verdict.json)" 48e6 45
        jq -e '.others | any(.site == "warm_cache" and .kind == "warm-up")' verdict.json
    done
    run -1 heapsip leaks --fail "$RECORDED/often"
    [[ $output == *"log_request (warmup_vs_leak.c:"*"an hour"* ]]
    run -0 heapsip leaks --fail --ignore log_request "$RECORDED/often"
    run -0 heapsip leaks --heap maloc "$RECORDED/often"
    [[ $output == *"No stack passes the filter"* && $output != *"No leak found"* ]]
}

@test "leaks skips a damaged profile, and says which" {
    cp -r "$RECORDED"/often/* process
    damaged=$(find process -maxdepth 1 -name '*.periodic.pb.gz' | sort | head -1)
    truncate -s 100 "$damaged"
    run -0 --separate-stderr heapsip leaks process
    [[ $stderr == *"$damaged"* && $output == log_request* ]]
}

@test "a leak of direct mappings is named with no flag" {
    heapsip run --quiet -- "$BUILD/tests/workloads/mmap_growth"
    [ "$(heapsip leaks --json heapsip-out | jq -c '[.leaks[] | [.site, .heap]]')" = '[["add_segment","mmap"]]' ]
}

@test "top and diff put 160 MB on make_buffer" {
    within "$(cumulative make_buffer "$RECORDED/holders")" 160e6 25
    profiles=("$RECORDED"/holders/*/*.periodic.pb.gz)
    heapsip diff --json "${profiles[0]}" "$RECORDED/holders" >diff.json
    jq -e '.rows[0] | .site == "make_buffer" and .significant and .freed == 0' diff.json
    jq -e '.change == .added - .freed and .new == .survived + .added' diff.json
    within "$(jq '.rows[0].new' diff.json)" 160e6 25
}

@test "go tool pprof reads our profiles and diffs without a warning, and its totals equal ours" {
    peak=$(echo "$RECORDED"/plain/*/*.peak.pb.gz) final=$(echo "$RECORDED"/plain/*/*.final.pb.gz)
    for type in inuse_space alloc_space; do
        [ "$(pprof_total "-$type" "$final")" = "$(heapsip top --json --type "$type" "$final" | jq .total)" ]
    done
    change=$(heapsip diff --json "$peak" "$final" -o diff.pb.gz | jq .change)
    [ "$(pprof_total -diff_base "$peak" "$final")" = "$change" ]
    [ "$(pprof_total diff.pb.gz)" = "$change" ]
    echo 'main;work 4096' | heapsip convert - -o unmapped.pb.gz
    [ "$(pprof_total unmapped.pb.gz)" = 4096 ]
}

@test "top explains RSS, whatever the filter" {
    profiles=("$RECORDED"/holders/*/*.periodic.pb.gz)
    heapsip top --json --focus nothing_at_all "${profiles[-1]}" >top.json
    jq -e '.total == 0 and (.coverage | .explained > .rss / 2 and .rss == .heaps + .mappings + .stacks + .files + .rest)' top.json
}

@test "a folder gives its largest process, and the peak after a teardown but not after a spike" {
    mkdir both && cp -r "$RECORDED"/plain/* "$RECORDED"/holders/* both
    run -0 --separate-stderr heapsip top --json both
    [[ $stderr == *warmup_vs_leak*"largest of 2"* && $(jq -r .source <<<"$output") == *.final.pb.gz ]]

    heapsip run --quiet -- "$PYTHON" -c 'kept = [bytes(100_000) for _ in range(1000)]; del kept'
    run -0 --separate-stderr heapsip top --json heapsip-out
    [[ $stderr == *"using the peak"* ]]
    within "$(jq .total <<<"$output")" 100e6 35
}

@test "filters choose stacks, and recursion counts once" {
    printf 'main;walk;walk;leaf 10\nmain;parse 5\nmain;walk 1\n' >stacks.folded
    [ "$(cumulative walk stacks.folded)" = 11 ]
    [ "$(cumulative main --focus 'wa.k' --ignore leaf - <stacks.folded)" = 1 ]
    [ "$(cumulative main --focus leaf --focus parse stacks.folded)" = 15 ]
    [ "$(cumulative main --heap gc stacks.folded)" = 0 ]
    heapsip top stacks.folded -o top.json
    [ "$(jq -c '[.rows[].function]' top.json)" = '["leaf","parse","walk","main"]' ]
}

@test "--fail-over gates on growth, and a diff keeps what vanished" {
    printf 'main;gone 1000\nmain;grows 1000\n' >old.folded
    printf 'main;grows 5000\n' >new.folded
    run -0 heapsip diff --fail-over 3k old.folded new.folded
    run -1 heapsip diff --fail-over 2k old.folded new.folded -o diff.svg
    grep -q gone diff.svg
    [ "$(heapsip diff --json old.folded new.folded | jq -c '[.rows[] | [.site, .change]]')" = '[["grows",4000],["gone",-1000]]' ]
}

@test "escapes in names never reach the terminal" {
    printf 'main;\033[31mred 10\n' >stacks.folded
    heapsip top stacks.folded >shown
    heapsip diff stacks.folded stacks.folded >>shown
    [ "$(grep -c 31mred shown)" = 2 ]
    run -1 grep $'\033' shown
}

@test "bad input gives status 1 and bad usage 2, with the cause" {
    mkdir empty
    echo 'main 1' >one.folded
    run -1 heapsip top missing.pb.gz
    [[ $output == *missing.pb.gz*"No such file"* ]]
    run -1 heapsip top empty
    [[ $output == *"empty: holds no profiles"* ]]
    run -1 heapsip leaks one.folded
    [[ $output == *"one.folded: is a file"* ]]
    run -1 heapsip top --type cycles "$RECORDED/plain"
    [[ $output == *cycles*inuse_space* ]]
    run -2 heapsip top --focus '(' one.folded
    run -2 heapsip top one.folded -o top.png
    run -2 heapsip diff --fail-over lots one.folded one.folded
    run -2 heapsip diff - -
}

# For tests of leak stories. The seed fixes the samples of a program with one thread; tolerances are at least 4 standard
# deviations, for the others.
export WORKLOADS=$BUILD/tests/workloads
export WORKLOAD_SECONDS=1.5

# profile RUN_ARGUMENTS...: records into ./out, with the summary in ./summary and the program's output in ./printed.
profile() {
    HEAPSIP_SEED=1 heapsip run --out out --ledgers "$BATS_TEST_TMPDIR/ledgers" "$@" >printed 2>summary
}

# blames SITE BYTES PERCENT: that site is the only leak, and the largest site of `top` holds that much.
blames() {
    heapsip leaks --json out >verdict.json
    jq -c '[.leaks[] | [.site, .bytes]]' verdict.json
    [[ $(jq -r '[.leaks[].site] | unique | join(" ")' verdict.json) == "$1" ]] || return 1
    holds "$@"
}

# holds SITE BYTES PERCENT [TOP_ARGUMENTS...]
holds() {
    heapsip top --json "${@:4}" out | jq '.rows | max_by(.as_site)' >site.json
    cat site.json
    [[ $(jq -r .function site.json) == "$1" ]] && within "$(jq .as_site site.json)" "$2" "$3"
}

# at_most VALUE LIMIT
at_most() {
    (($1 <= $2)) || { echo "$1 is above $2" && return 1; }
}

mapped_bytes() {
    if exists 'out/*/mmap/*.pb.gz'; then heapsip top --json --heap mmap out | jq .total; else echo 0; fi
}

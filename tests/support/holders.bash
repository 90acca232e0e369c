# For the tests of `heapsip holders`.
export WORKLOADS=$BUILD/tests/workloads WORKLOAD_SECONDS=0

# start COMMAND...: runs it until it has built its heap, as $host.
start() {
    : >host.out
    WORKLOAD_HOLD=600 "$@" >>host.out 3>&- &
    host=$!
    eventually grep -qE '^ready|^leaked_bytes' host.out
}

stop() {
    [[ -z ${host:-} ]] || { kill -KILL "$host" && wait "$host"; } 2>/dev/null || true
    host=
}

teardown() {
    stop
}

# ask ARGUMENTS...: leaves the answer in answer.json, and checks that its rows add up and are sorted.
ask() {
    heapsip holders --json "$@" >answer.json
    holds '([.holders[].retained] | add) + .unreachable == .total and ([.holders[].retained] | . == (sort | reverse))'
    holds '.cut != null or ([.owners[].bytes] | add + 0) + .unreachable == .total'
}

# holds FILTER: it is true of the answer.
holds() {
    jq -e "$1" answer.json >/dev/null || { echo "not true: $1" && cut -c -3000 answer.json && return 1; }
}

# retains PATTERN KIND MEGABYTES [PERCENT]: of the largest row whose root matches.
retains() {
    within "$(jq --arg root "^($1)\$" --arg kind "$2" \
        'first(.holders[] | select(.kind == $kind and (.root | test($root)))).retained' answer.json)" "$3e6" "${4:-1}" ||
        { echo "for $1" && cut -c -3000 answer.json && return 1; }
}

# owns PATTERN MEGABYTES [PATH]: of the largest owner whose root matches, within one percent.
owns() {
    jq --arg root "^($1)\$" 'first(.owners[] | select(.root | test($root)))' answer.json >owner.json
    within "$(jq .bytes owner.json)" "$2e6" 1 && [[ $# == 2 || $(jq -r '.path | join(" -> ")' owner.json) == "$3" ]] &&
        return
    echo "for $1" && jq -c '.owners[:20][] | [.bytes, .path]' answer.json && return 1
}

# loses MEGABYTES [PERCENT]
loses() {
    within "$(jq .unreachable answer.json)" "$1e6" "${2:-1}"
}

#!/usr/bin/env bats
# The collector's pushes, against the mock of tests/support/profile_server.py. Every allocation is sampled.
# shellcheck disable=SC2016 # jq and the hosts' shells have variables
load support/common
load support/net

ACCEPTED='map(select(.status == 200))'

# record [OPTIONS] -- STAGES...
record() {
    local options=()
    while [[ $1 != -- ]]; do options+=("$1") && shift; done
    in_background heapsip run --quiet --sample-bytes 1 --every 100ms --ledgers ledgers "${options[@]}" -- \
        "$PROGRAMS/staged_heap" "${@:2}" 2>errors
    RUN=$STARTED
}

# allocated_is FUNCTION MIB: over all that Pyroscope accepted.
allocated_is() {
    gives server.log "$ACCEPTED | map(.leaves.$1.alloc_space // 0) | add / $MIB" "$2"
}

profile_count() {
    find heapsip-out -name '*.periodic.pb.gz' | wc -l
}

profile_count_exceeds() {
    (($(profile_count) > $1))
}

more_profiles_are_written() {
    eventually profile_count_exceeds $(($(profile_count) + 4))
}

@test "both servers get each period, and the final profile of a killed process" {
    start_mock parca
    parca=$URL
    start_mock server
    record --pyroscope "$URL" --parca "$parca" --label env=test --every 1s -- \
        hold=8 churn=3 map=64 await=go hold=2 churn=4 pid=grown await=end
    eventually holds server.log 'any(.leaves.churn_blocks)'
    touch go
    eventually test -s grown
    kill -KILL "$(<grown)"
    wait "$RUN" || (($? == 137))

    allocated_is hold_blocks 10
    allocated_is churn_blocks 7
    gives server.log "last.leaves.hold_blocks.inuse_space / $MIB" 10
    gives parca.log "last.leaves.churn_blocks.alloc_space / $MIB" 7
    gives server.log 'last.labels | [.service_name, .pid, .env, .instance]' \
        "[\"staged_heap\",\"$(<grown)\",\"test\",\"$HOSTNAME\"]"
    holds server.log 'all(.status == 200 and .label_keys == ["heap"] and (.heaps.mmap | not))'
    [[ ! -s errors ]]
}

@test "under plain preload, a bad value or a port in use turns off only its own part" {
    start_mock server
    port=$(free_port)
    preload=(env LD_PRELOAD="$LIBRARY" HEAPSIP_LEDGERS=ledgers HEAPSIP_SAMPLE_BYTES=1 HEAPSIP_PYROSCOPE="$URL")
    "${preload[@]}" HEAPSIP_OUT=first HEAPSIP_LISTEN="$(<server.port)" "$PROGRAMS/staged_heap" churn=3
    eventually holds server.log 'length == 1'
    # A listener must not come up without its token.
    in_background "${preload[@]}" HEAPSIP_OUT=second HEAPSIP_EVERY=100ms HEAPSIP_LISTEN="$port" \
        HEAPSIP_LISTEN_TOKEN_FILE=missing HEAPSIP_LABEL=env=test,nonsense HEAPSIP_PARCA=nowhere \
        "$PROGRAMS/staged_heap" churn=4 await=go
    eventually allocated_is churn_blocks 7
    holds server.log 'all(.labels.env == null)'
    run -7 curl -s "http://127.0.0.1:$port/"
    touch go
    eventually eval '[[ -z $(ls ledgers) ]]'
}

@test "an outage costs no file, no allocation and two messages" {
    start_mock server
    port=$(free_port)
    record --pyroscope "$URL" --listen "$port" -- churn=3 await=outage churn=5 await=over churn=11 await=end
    eventually allocated_is churn_blocks 3
    printf '%s\n' 500 429 422 'always 503' >server.answer
    touch outage
    eventually holds server.log 'any(.status == 503)'
    more_profiles_are_written
    curl -fsS "127.0.0.1:$port/metrics" | grep -E '^heapsip_failed_pushes_total\{server="pyroscope"\} [3-9]'
    holds server.log 'map(select(.status != 200) | .arrived) | .[3] - .[2] >= 0.7'
    rm server.answer
    touch over
    eventually allocated_is churn_blocks 19
    touch end
    wait "$RUN"
    allocated_is churn_blocks 19
    [[ $(wc -l <errors) == 2 ]]
    grep -q "cannot push to Pyroscope at $URL: status 500" errors
    grep -q "takes profiles again" errors
}

@test "a server that is down at first gets everything later" {
    port=$(free_port)
    record --pyroscope "http://127.0.0.1:$port" -- churn=3 await=end churn=4
    eventually grep -q "cannot push" errors
    start_mock server --port "$port"
    touch end
    wait "$RUN"
    allocated_is churn_blocks 7
}

@test "a refused profile's allocations go with the next" {
    printf '%s\n' 400 401 >server.answer
    start_mock server
    record --pyroscope "$URL" -- churn=3 await=end churn=4
    eventually holds server.log 'any(.status == 200)'
    touch end
    wait "$RUN"
    allocated_is churn_blocks 7
    gives server.log '.[:3] | map(.digest) | unique | length' 3
}

@test "a slow server gets the last profile, and one that hangs holds up neither files nor the end" {
    echo always hang >hung.answer
    start_mock hung
    hung=$URL
    echo always slow 1 >server.answer
    start_mock server
    record --parca "$hung" --pyroscope "$URL" -- churn=3 await=end churn=4
    eventually holds hung.log 'length > 0'
    for _ in 1 2 3; do more_profiles_are_written; done
    touch end
    wait "$RUN"
    allocated_is churn_blocks 7
    grep -q "Parca at $hung did not take the last" errors
}

@test "a collector that takes over does not push old allocations again" {
    start_mock server
    in_background env LD_PRELOAD="$LIBRARY" HEAPSIP_COLLECTOR=none HEAPSIP_LEDGERS=ledgers HEAPSIP_SAMPLE_BYTES=1 \
        HEAPSIP_EVERY=100ms "$PROGRAMS/staged_heap" churn=3 await=end churn=4
    in_background heapsip collect --ledgers ledgers --pyroscope "$URL"
    eventually allocated_is churn_blocks 3
    kill -KILL "$STARTED"
    pushed=$(wc -l <server.log)
    in_background heapsip collect --ledgers ledgers --pyroscope "$URL"
    eventually holds server.log "length > $pushed + 2"
    touch end
    eventually allocated_is churn_blocks 7
}

@test "credentials in the URL reach the server, and not ps, the command, a message or a profile" {
    echo echo >server.answer
    start_mock server
    record --pyroscope "http://user:s3cret@${URL#http://}" -- hold=1 pid=ready await=end
    eventually holds server.log 'any(.status == 200)'
    gives server.log 'map(.authorization) | unique' '["Basic dXNlcjpzM2NyZXQ="]'
    ps -ww -o args= -p "$RUN" --ppid "$RUN" >processes
    cp "/proc/$(<ready)/environ" environment
    touch end
    wait "$RUN"
    zcat heapsip-out/*/*.pb.gz >profiles
    lacks s3cret processes environment errors profiles
    lacks dXNlcjpzM2NyZXQ errors
}

#!/usr/bin/env bats
# `heapsip attach` on running Crystal, Ruby, Python and Erlang. OTHER_RUBY, OTHER_PYTHON and OTHER_ERLANG name others to
# try in the place of Debian's.
load support/common
load support/library
load support/stories

PATH=${OTHER_ERLANG:+$OTHER_ERLANG/bin:}$PATH
export ERL_ZFLAGS="+sbwt none +sbwtdcpu none +sbwtdio none" PYTHONDONTWRITEBYTECODE=1 HEAPSIP_SEED=1

setup() {
    enter_scratch_folder
    RUBY=${OTHER_RUBY:-/usr/bin/ruby}
    PYTHON=${OTHER_PYTHON:-$PYTHON}
}

teardown() {
    [[ -z ${HOST:-} ]] || kill "$HOST" 2>/dev/null || true
}

attach() {
    heapsip attach --out out --ledgers "$PWD/ledgers" --every 200ms --sample-bytes 64K "$@" "$HOST" 3>&-
}

# A story that has opened WORKLOAD_GATE is a tenth done, and goes on when that pipe is closed.
# gated_story COMMAND...: records the rest, as the second recording. The story is spared a slow way out.
gated_story() {
    rm -rf out gate && mkfifo gate
    WORKLOAD_GATE=$PWD/gate WORKLOAD_SECONDS=3 WORKLOAD_HOLD=600 "$@" >printed 3>&- &
    HOST=$!
    {
        heapsip attach --quiet --for 100ms --out earlier --ledgers "$PWD/earlier_ledgers" "$HOST" 3>&- 4>&-
        attach --stay 4>&-
    } 4>gate
    eventually grep -q leaked_bytes printed
    kill -KILL "$HOST"
    wait "$HOST" || HOST=
    eventually has_finals 1
}

@test "Crystal: the session cache is blamed with its line, with libgc shared and linked in" {
    for program in "$WORKLOADS/session_leak" "$PROGRAMS/session_leak_static"; do
        gated_story "$program"
        blames SessionCache::store_session 144000000 10
        heapsip leaks out | grep 'store_session (session_leak.cr:14)'
    done
}

@test "Ruby: the event log is blamed with its line" {
    gated_story "$RUBY" "$ROOT/tests/workloads/event_log.rb"
    # Its garbage grows too, as Ruby collects less often.
    heapsip leaks --json out | jq '.leaks[0]' >leak.json
    equal "$(jq -r '.site, .line' leak.json | xargs)" "EventLog#record_event 13"
    within "$(jq .bytes leak.json)" 144000000 20
}

@test "Python: large and small objects are blamed" {
    gated_story "$PYTHON" "$ROOT/tests/workloads/response_cache.py"
    heapsip leaks --json out >verdict.json
    equal "$(jq -r '.leaks[:2][] | .site, .line' verdict.json | xargs)" "cache_response 22 cache_tag 26"
    within "$(jq '.leaks[0].bytes' verdict.json)" 108000000 15
    within "$(jq '.leaks[1].bytes' verdict.json)" 37000000 25
}

@test "Erlang: binaries are blamed on their maker, and without frame pointers the profile says what is missing" {
    erlc -Werror "$ROOT/tests/workloads/binary_hold.erl"
    gated_story erl +JPperf map -noshell -s binary_hold main
    rm "/tmp/perf-$(fact pid "$(finals)").map"
    blames binary_hold:keep_header/1 144000000 10
    run -1 grep -E "Erlang's heaps|Erlang runs|unknown to heapsip" verdict.json
    gated_story erl -noshell -s binary_hold main
    heapsip leaks --json out | jq -e '.leaks[0].heap == "binary"'
    [[ $(uname -m) != x86_64 ]] || heapsip leaks out | grep "Erlang runs without frame pointers"
}

# again_and_again FUNCTION COMMAND...: the host answers each line by keeping 20 MB of small objects in FUNCTION.
# While detached, it gives the same answer each time.
again_and_again() {
    mkfifo asked answered
    "${@:2}" <asked >answered 3>&- &
    HOST=$!
    exec 4>asked 5<answered
    for _ in 1 2 3; do
        echo >&4 && read -r -u 5 answer
        equal "$answer" "${first_answer=$answer}"
        rm -rf out
        attach --stay --small-objects 4>&-
        echo >&4 && read -r -u 5
        heapsip detach "$HOST"
        eventually has_finals 1
        within "$(cumulative "$1" "$(finals)")" 20000000 35
    done
    exec 4>&-
    wait "$HOST" && HOST=
}

@test "Ruby's small objects are seen in each of several recordings" {
    again_and_again 'Object#keep' "$RUBY" "$ROOT/tests/scripts/on_request.rb"
}

@test "Python's small objects are seen in each of several recordings" {
    again_and_again keep "$PYTHON" "$ROOT/tests/scripts/on_request.py"
}

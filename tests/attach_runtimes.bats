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
    WORKLOAD_GATE=$PWD/gate WORKLOAD_HOLD=600 "$@" >printed 3>&- &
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

# leads_with SITE BYTES PERCENT: as `blames`, but garbage that grows with the heap may follow as a second leak, depending
# on when the profiles fall. docs/verdict.md lists that blind spot.
leads_with() {
    heapsip leaks --json out >verdict.json
    equal "$(jq -r '.leaks[0].site' verdict.json)" "$1" && holds "$@"
}

@test "Crystal: the session cache is blamed with its line, with libgc shared and linked in" {
    for program in "$WORKLOADS/session_leak" "$PROGRAMS/session_leak_static"; do
        WORKLOAD_SECONDS=4 gated_story "$program"
        leads_with SessionCache::store_session 144000000 10
        heapsip leaks out | grep 'store_session (session_leak.cr:14)'
    done
}

# These two keep a core busy, so their pace, and with it the verdict, would follow the machine's load.
@test "Ruby: the event log is named with its line" {
    WORKLOAD_SECONDS=0 gated_story "$RUBY" "$ROOT/tests/workloads/event_log.rb"
    holds EventLog#record_event 144000000 10
    heapsip top out | grep -E ' EventLog#record_event +event_log.rb:13$'
}

@test "Python: large and small objects are named with their lines" {
    WORKLOAD_SECONDS=0 gated_story "$PYTHON" "$ROOT/tests/workloads/response_cache.py"
    holds cache_response 108000000 10
    within "$(cumulative cache_tag out)" 37000000 25
    heapsip top out | grep -E ' cache_response +response_cache.py:22$'
    heapsip top out | grep -E ' cache_tag +response_cache.py:26$'
}

@test "Erlang: binaries are blamed on their maker, and without frame pointers the profile says what is missing" {
    erlc -Werror "$ROOT/tests/workloads/binary_hold.erl"
    WORKLOAD_SECONDS=5 gated_story erl +JPperf map -noshell -s binary_hold main
    rm "/tmp/perf-$(fact pid "$(finals)").map"
    leads_with binary_hold:keep_header/1 144000000 10
    run -1 grep -E "Erlang's heaps|Erlang runs|unknown to heapsip" verdict.json
    WORKLOAD_SECONDS=0 gated_story erl -noshell -s binary_hold main
    within "$(total --heap binary "$(finals)")" 144000000 10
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

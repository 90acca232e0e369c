#!/usr/bin/env bats
# The verdict on real programs, and on services of several processes. The rule itself is tested in unit/leak*_test.c.
# Runs alone: these histories last a few seconds, so a starved host or collector changes their shape.
load support/common

record() {
    heapsip run --out out --ledgers ledgers --every 200ms "$@" 2>summary
}

story() {
    record "${@:2}" -- "$PYTHON" "$ROOT/tests/verdict/stories.py" "$1"
}

# verdict_is JQ_FILTER [LEAKS_ARGUMENTS...]
verdict_is() {
    heapsip leaks --json "${@:2}" out >verdict.json
    jq -e "$1" verdict.json || { heapsip leaks "${@:2}" out && return 1; }
}

teardown() {
    [[ ! $SERVICE ]] || { kill "$SERVICE" && wait "$SERVICE"; } || true
    [[ ! $DATA ]] || rm -rf "$DATA"
}

@test "two of four workers leak beside a larger parent, and leaks, report and the summary agree" {
    story siblings --sample-bytes 64K
    verdict_is '.verdict == "leak" and (.leaks[0] | .site == "remember" and (.pids | length) == 2)'
    within "$(jq '.leaks[0].bytes' verdict.json)" 60e6 15
    jq -e '[.processes[] | select(.verdict == "leak" and .ended).pid] == .leaks[0].pids' verdict.json
    headline=$(jq -r .summary verdict.json)
    [[ $headline == *"in 2 of 4 workers." ]]
    grep -F "$headline" summary
    heapsip report out -o report.html
    grep -cF "<h2>$headline</h2>" report.html

    run -1 heapsip leaks --fail --pid "$(jq '.leaks[0].pids[0]' verdict.json)" out
    [[ $output == *"stack     remember (stories.py:19)"*" leak (stories.py:24)"* ]]
    verdict_is '.verdict == "no-leak" and (.processes | length) == 1' --pid "$(jq '.processes[0].pid' verdict.json)"
    run -1 heapsip leaks --pid 1 out
    [[ $output == *"out: holds no profiles of process 1" ]]
}

@test "recycled workers show a leak together" {
    story recycled
    verdict_is '.verdict == "leak" and (.leaks[0] | .site == "remember" and (.pids | length) >= 10)'
    within "$(jq '.leaks[0].bytes' verdict.json)" 18e6 45
}

@test "a daemon is judged and shown, and not the short-lived children that inherit its heap and add to it" {
    # shellcheck disable=SC2016
    record -- perl -MPOSIX -e 'for (1..100) { push @k, "x" x 1e6; fork or ($own = "x" x ($_ + 4e6)), _exit 0; wait; select undef, undef, undef, .03 } _exit 0'
    verdict_is '.verdict == "leak" and (.processes | length) > 50 and .leaks[0].pids == [.processes[0].pid]'
    within "$(jq '.leaks[0].bytes' verdict.json)" 100e6 20
    daemon=$(jq -r '.processes[0].folder' verdict.json)
    [[ $(heapsip top --json out | jq -r .source) == "$daemon"/* ]]
    grep -F "$daemon" summary
}

@test "a leak whose caller changes is one leak, whole" {
    story callers --sample-bytes 64K
    verdict_is '[.leaks[] | select(.bytes > 1e6).site] == ["remember"] and all(.others[]; .site != "remember")'
    within "$(jq '.leaks[0].bytes' verdict.json)" 100e6 10
}

@test "a cache that is refreshed is no leak, and the verdict says what it could have seen" {
    story refreshed
    verdict_is '.verdict == "no-leak" and .smallest_visible > 1e5 and .smallest_visible < 1e7'
    grep 'It would have shown a leak of .* an hour' summary
}

@test "uncollected cycles are named as a possible cause" {
    story cycles --sample-bytes 64K
    verdict_is 'any(.leaks[]; .site == "Node.__init__" and (.evidence | contains("gc.collect()")))'
}

@test "a leak that a later run lacks is an earlier one, and --since leaves it out" {
    touch bug
    story build
    rm bug
    between=$(date -u +%FT%T.%NZ)
    story build
    verdict_is '.verdict == "no-leak" and .leaks == [] and .earlier[0].site == "remember"'
    grep 'In an earlier run, remember' summary
    verdict_is '.earlier == [] and (.processes | length) == 1' --since "$between"
    TZ=XYZ-9 verdict_is '(.processes | length) == 1' --since "$(date -ud "$between" '+%F %T.%N UTC')"
    verdict_is '(.processes | length) == 2' --since 1h
    run -2 heapsip leaks --since soon out
    run -1 heapsip leaks --since 2999-01-01 out
    [[ $output == *"since that time" ]]
}

metrics_say() {
    curl -fsS "http://127.0.0.1:$PORT/metrics" >scraped && grep -E "$1" scraped
}

fails_as_unexplained() {
    local said code=0
    said=$(heapsip leaks --fail out) || code=$?
    [[ $code == 1 && $said == "Memory grows by "*"no sampled site accounts for it"*"--heap mmap"* ]]
}

@test "growth that no site accounts for is unexplained, for --fail and for /metrics" {
    PORT=$(free_port)
    heapsip run --quiet --out out --ledgers ledgers --every 200ms --listen "127.0.0.1:$PORT" -- "$PYTHON" -c '
import mmap, time
pages = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
for _ in range(4000):
    pages.write(b"x" * 100_000)
    time.sleep(0.02)' 3>&- &
    SERVICE=$!
    eventually metrics_say '^heapsip_verdict\{verdict="unexplained"\} 1'
    grep -E '^heapsip_unexplained_bytes_per_second.* [1-9][0-9]{5,6}$' scraped
    grep -F 'heapsip_verdict{verdict="no-leak"} 0' scraped
    eventually verdict_is '.verdict == "unexplained" and .processes[0].ended == null and .unexplained[0].part == "mappings"'
    eventually fails_as_unexplained
}

@test "Redis: keys that were deleted are a spike, while it lives and once it has ended" {
    heapsip run --quiet --out out --ledgers ledgers --every 250ms -- \
        redis-server --port 0 --unixsocket socket --save '' >log 3>&- &
    SERVICE=$!
    eventually redis-cli -s socket ping
    for batch in {1..20}; do
        redis-cli -s socket eval "for j=1,2000 do redis.call('set','$batch:'..j,string.rep('x',1500)) end" 0
        sleep 0.1
    done
    redis-cli -s socket eval "for i=1,20 do for j=1,2000 do if j%2>0 then redis.call('del',i..':'..j) end end end" 0
    redis-cli -s socket eval "for i=1,20 do for j=1,2000 do if j%16>0 then redis.call('del',i..':'..j) end end end" 0
    sleep $((SECONDS / 3 + 1))
    spike='.verdict == "no-leak" and any(.others[]; .kind == "spike" and .bytes > 4e7) and
        any(.resident[]; .kind == "harmless" and (.place | contains("jemalloc")))'
    verdict_is "$spike"
    redis-cli -s socket shutdown nosave
    wait "$SERVICE"
    verdict_is "$spike"
}

@test "Elixir: the state of a GenServer is a leak of its module" {
    record --every 500ms -- elixir --erl '+S 1 +sbwt none' -e '
        defmodule Sessions do
          use GenServer
          def init(map), do: {:ok, map}
          def handle_call({key, value}, _, map), do: {:reply, :ok, Map.put(map, key, value)}
        end
        {:ok, server} = GenServer.start(Sessions, %{})
        {boot, _} = :erlang.statistics(:wall_clock)
        for n <- 1..60_000 do
          GenServer.call(server, {n, Enum.to_list(n..(n + 80))})
          if rem(n, 300) == 0, do: Process.sleep(max(40, div(boot, 40)))
        end
        System.halt()'
    verdict_is '.verdict == "leak" and (.leaks[0] | (.site | startswith("Sessions.")) and .bytes > 6e7)'
}

@test "PostgreSQL: the backend that prepares statements leaks, beside a larger one that does not" {
    bin=$(echo /usr/lib/postgresql/*/bin)
    DATA=$(mktemp -d -p /tmp)
    cp -r "$BUILD"/{bin,lib} "$DATA"
    chown -R postgres "$DATA"
    cd "$DATA"
    as_postgres=(setpriv --reuid postgres --regid postgres --init-groups)
    "${as_postgres[@]}" "$bin/initdb" -N -A trust data >log
    "${as_postgres[@]}" bin/heapsip run --quiet --out out --ledgers ledgers --every 250ms -- \
        "$bin/postgres" -D data -k "$DATA" -c listen_addresses= -c fsync=off -c shared_buffers=16MB 2>log 3>&- &
    SERVICE=$!
    eventually "$bin/pg_isready" -qh "$DATA"
    psql=("$bin/psql" -qAt -h "$DATA" -U postgres)
    {
        echo "set work_mem = '600MB'; begin; declare c cursor for select repeat('x', 200) || g t"
        echo "from generate_series(1, 300000) g order by t; move 1 c; select pg_backend_pid();"
        eventually test -e finished
    } | "${psql[@]}" >large 3>&- &
    eventually test -s large
    {
        echo 'select pg_backend_pid();'
        for batch in {1..50}; do
            printf "prepare s${batch}_%d as select relname, relkind from pg_class where oid = \$1;\n" {1..50}
            sleep 0.1
        done
    } | "${psql[@]}" >leaking
    eventually verdict_is "any(.processes[]; .pid == $(<leaking) and .ended)"
    touch finished
    jq -e ".verdict == \"leak\" and ([.leaks[].pids[]] | unique) == [$(<leaking)]" verdict.json
}

#!/usr/bin/env bats
# --listen, judged by `go tool pprof`, Prometheus and promtool. Every allocation is sampled, so figures are exact.
# shellcheck disable=SC2016 # jq and the hosts' shells have variables
load support/common
load support/net

setup() {
    enter_scratch_folder
    PORT=$(free_port)
    SITE=http://127.0.0.1:$PORT
    HOST=$PROGRAMS/staged_heap
    export PPROF_TMPDIR=$PWD
}

# serve [OPTIONS] -- COMMAND...: returns once the command has written the file `ready`.
serve() {
    in_background heapsip run --quiet --sample-bytes 1 --ledgers ledgers --listen "$PORT" "$@"
    eventually test -s ready
    eventually lists "$(<ready)"
}

lists() {
    curl -s -u :secret "$SITE/" | grep -q "<td>$1<"
}

status_of() {
    curl -s -o body -w '%{http_code}' --max-time 60 "${@:2}" "$SITE$1"
}

# scrape NAME_AND_QUERY: leaves the profile's summary in scrape.json.
scrape() {
    curl -fsS --max-time 60 "$SITE/debug/pprof/$1" | "$PYTHON" "$ROOT/tests/support/wire.py" >scrape.json
}

# leaf_is FUNCTION [ALLOCATED,IN_USE]: its MiB in the last scrape.
leaf_is() {
    gives scrape.json ".[0].leaves.$1 | [.alloc_space, .inuse_space] | map((. // 0) / $MIB)" "$2"
}

metric() {
    curl -fsS "$SITE/metrics" | awk -v name="heapsip_$1" 'index($0, name) == 1 { print $2 }'
}

metric_exceeds() {
    (($(metric "$1") > $2))
}

@test "go tool pprof reads heap and allocs as it does a Go service's" {
    serve -- "$HOST" hold=8 churn=32 map=16 pid=ready await=end
    run -0 go tool pprof -top -unit=B "$SITE/debug/pprof/heap"
    [[ $output == *"Type: inuse_space"* ]]
    grep -E "^ *$((8 * MIB))B .* hold_blocks" <<<"$output"
    run -0 go tool pprof -top -unit=B "$SITE/debug/pprof/allocs"
    [[ $output == *"Type: alloc_space"* ]]
    grep -E "^ *$((32 * MIB))B .* churn_blocks" <<<"$output"
    # The text has no names that pprof reads, so it asks /debug/pprof/symbol.
    run -0 go tool pprof -top -unit=B -symbolize=remote "$SITE/debug/pprof/heap?debug=1"
    grep -E "^ *$((8 * MIB))B .* hold_blocks" <<<"$output"

    scrape 'heap?gc=1'
    gives scrape.json '.[0] | [.types, .label_keys, .duration, .leaves.map_pages]' \
        '[["alloc_objects","alloc_space","inuse_objects","inuse_space"],["heap"],0,null]'
    [[ $(cumulative hold_blocks "$SITE/debug/pprof/heap") == $((8 * MIB)) ]]
}

@test "direct mappings are served apart" {
    serve -- "$HOST" hold=8 map=16 pid=ready await=end
    scrape 'heap?heap=mmap'
    leaf_is map_pages '[16,16]'
    leaf_is hold_blocks '[0,0]'
    [[ $(metric "live_bytes{program=\"staged_heap\",pid=\"$(<ready)\",heap=\"mmap\"}") == $((16 * MIB)) ]]
}

@test "?seconds=N gives the change, and holds up no other request" {
    serve -- "$HOST" hold=8 pid=ready await=go hold=3 churn=5 pid=grown await=end
    in_background curl -fsS -o change.pb.gz --trace-ascii trace "$SITE/debug/pprof/heap?seconds=4"
    eventually grep -q 'Send header' trace
    scrape heap # requests are answered in order, so the first has its starting point now
    touch go
    wait "$STARTED"
    "$PYTHON" "$ROOT/tests/support/wire.py" <change.pb.gz >scrape.json
    leaf_is hold_blocks '[3,3]'
    leaf_is churn_blocks '[5,0]'
    holds scrape.json '.[0].duration >= 4e9'
    for query in seconds=0 seconds=-1 seconds=1.5 seconds=99999999999999999999 'seconds=1&debug=1' pid=x; do
        [[ $(status_of "/debug/pprof/heap?$query") == 400 ]]
    done
}

@test "cmdline and symbol answer as Go's do, and kinds that we lack get 404" {
    serve -- "$HOST" hold=1 pid=ready await=end 'two words' postgres://user:s3cret@db/name '<script>'
    [[ $(status_of /debug/pprof/cmdline) == 200 ]]
    printf '%s\0' "$HOST" hold=1 pid=ready await=end 'two words' postgres://db/name '<script>' | head -c -1 | cmp - body
    scrape heap
    [[ $(status_of /) == 200 ]]
    grep -qF '&lt;script&gt;' body
    lacks s3cret scrape.json body

    address=$(jq -r .addresses.hold_blocks scrape.json)
    [[ $(curl -s "$SITE/debug/pprof/symbol") == "num_symbols: 1" ]]
    [[ $(curl -s -d "0x1+$address" "$SITE/debug/pprof/symbol") == "num_symbols: 1"$'\n'"$address hold_blocks" ]]
    for kind in 'profile?seconds=3000' goroutine block mutex trace; do
        [[ $(status_of "/debug/pprof/$kind") == 404 ]]
    done
    run ! go tool pprof -top "127.0.0.1:$PORT"
    [[ $output == *"heapsip serves /debug/pprof/heap"* ]]
}

@test "processes are summed, ?pid= picks one, and allocations stay when a process ends" {
    serve -- sh -c '"$0" hold=16 pid=first await=leave churn=7 & "$0" hold=2 pid=ready await=end' "$HOST"
    eventually test -s first
    eventually lists "$(<first)"
    scrape heap
    leaf_is hold_blocks '[18,18]'
    scrape "heap?pid=$(<first)"
    leaf_is hold_blocks '[16,16]'

    touch leave
    eventually exists "heapsip-out/*.$(<first).*/*.final.pb.gz"
    eventually eval 'scrape allocs && leaf_is churn_blocks "[7,0]"'
    for _ in 1 2; do
        leaf_is hold_blocks '[18,2]'
        scrape allocs
    done
    eventually eval '[[ $(status_of "/debug/pprof/heap?pid=$(<first)") == 404 ]]'
}

@test "the index leads to each process's report, also before its first profile" {
    serve --every 1h -- "$HOST" hold=8 pid=ready await=end
    link=$(curl -fsS "$SITE/" | grep -o 'report?[^"]*' | sort -u)
    for page in "$link" flamegraph; do
        [[ $(status_of "/$page") == 200 ]]
        grep -q hold_blocks body
    done
    [[ $(status_of /report?pid=0) == 404 ]]
}

@test "a report is of all processes, or of the process and the heap that are asked for" {
    serve --every 1h -- sh -c '"$0" hold=8 map=16 pid=ready await=end; true' "$HOST"
    [[ $(status_of /report) == 200 ]]
    grep -q hold_blocks body
    [[ $(status_of "/report?pid=$(<ready)&heap=mmap") == 200 ]]
    grep -q map_pages body
    lacks hold_blocks body
}

@test "Prometheus scrapes the metrics, and promtool finds no fault" {
    serve --every 200ms -- "$HOST" hold=8 churn=32 pid=ready await=end
    curl -fsS "$SITE/metrics" | promtool check metrics
    sed -e "s/localhost:6060/127.0.0.1:$PORT/; s/15s/1s/; s|alerts.yml|$ROOT/examples/prometheus/&|" \
        "$ROOT/examples/prometheus/prometheus.yml" >prometheus.yml
    server=127.0.0.1:$(free_port)
    in_background prometheus --config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address="$server" 2>log
    query() {
        curl -fs "http://$server/api/v1/query" --data-urlencode "query=$1" | jq -r '.data.result[].value[1]' | grep .
    }
    eventually query 'heapsip_profiles_written_total > 0'
    labels="program=\"staged_heap\",pid=\"$(<ready)\""
    within "$(query "heapsip_live_bytes{$labels,heap=\"malloc\"}")" $((8 * MIB)) 1
    within "$(query "heapsip_allocated_bytes_total{$labels,heap=\"malloc\"}")" $((40 * MIB)) 1
    query 'heapsip_rss_bytes > 100000 and heapsip_samples_total >= 41 and heapsip_sample_interval_bytes == 1'
    query 'heapsip_lost_samples_total == 0 and heapsip_leak_bytes_per_second == 0'
    query 'heapsip_failed_writes_total == 0'
}

@test "the leak rate is the verdict's, and the report shows the leak" {
    serve --every 200ms -- "$HOST" pid=ready leak=end
    eventually metric_exceeds leak_bytes_per_second 0
    rate=$(metric leak_bytes_per_second)
    ((rate > 20000 && rate < 450000)) # 4 KiB after each pause of at least 10 ms
    curl -fsS "$SITE/report?pid=$(<ready)" | grep -c 'staged_heap: heap report'
}

@test "labels stay bounded, and totals true, with many processes" {
    serve -- sh -c 'for _ in $(seq 59); do "$0" hold=1 pid=ready await=end & done; wait' "$HOST"
    eventually metric_exceeds processes 59
    [[ $(metric rss_bytes | wc -l) == 51 ]]
    eventually eval '((($(metric live_bytes | paste -sd+)) / MIB == 59))'
}

@test "a bare port is on loopback and refuses a foreign Host; a token can be required, and rotated" {
    printf 'secret\r\n' >token
    serve --listen-token-file token -- "$HOST" hold=8 pid=ready await=end
    [[ $(ss -Hltn "sport = :$PORT" | awk '{ print $4 }') == "127.0.0.1:$PORT" ]]
    for host in example.com localhost.example.com "127.0.0.1.example.com:$PORT" example.com@localhost; do
        [[ $(status_of /metrics -u :secret -H "Host: $host") == 403 ]]
    done
    for host in localhost LOCALHOST:1234 "[::1]:$PORT"; do
        [[ $(status_of /metrics -H 'Authorization: Bearer secret' -H "Host: $host") == 200 ]]
    done
    for header in '' 'Bearer secre' 'Bearer secrets' Bearer secret 'Basic !!!'; do
        [[ $(status_of /debug/pprof/heap -H "Authorization: $header") == 401 ]]
    done
    go tool pprof -top "http://me:secret@127.0.0.1:$PORT/debug/pprof/heap" | grep hold_blocks
    HEAPSIP_SOURCE_AUTH_FILE=token heapsip top "$SITE" | grep hold_blocks
    echo other >token
    [[ $(status_of / -u :secret) == 401 && $(status_of / -u :other) == 200 ]]
    rm token
    [[ $(status_of / -u :other) == 503 ]]
}

@test "the name that was given to --listen is no foreign Host" {
    # The resolver reads 127.1 as loopback, as it does a machine's own name on Debian.
    serve --listen "127.1:$PORT" -- "$HOST" hold=8 pid=ready await=end
    [[ $(status_of /metrics -H "Host: 127.1:$PORT") == 200 && $(status_of /metrics -H "Host: 127.2:$PORT") == 403 ]]
}

@test "slow, many and malformed clients stop neither profiles nor other clients" {
    serve --every 200ms -- "$HOST" hold=8 pid=ready await=end
    clients=("$PYTHON" "$ROOT/tests/support/clients.py")
    run -0 "${clients[@]}" malformed "$PORT"
    [[ $output =~ ^((4..|closed)\ ){3}404\ (4..|closed)\ 413\ 405$ ]]

    in_background "${clients[@]}" crowd "$PORT"
    crowd=$STARTED
    eventually test -s crowded
    scrape heap
    leaf_is hold_blocks '[8,8]'
    eventually metric_exceeds profiles_written_total $(($(metric profiles_written_total) + 3))
    collector=$(ss -Hltnp "sport = :$PORT" | grep -oP 'pid=\K\d+' | head -n 1)
    (($(find "/proc/$collector/fd" -lname 'socket:*' | wc -l) < 140))
    (($(find "/proc/$collector/task" -mindepth 1 -maxdepth 1 | wc -l) < 8))
    kill "$crowd"
    "${clients[@]}" dribble "$PORT"
}

@test "clients that ask at once each get the answer to their own question" {
    serve -- "$HOST" pid=ready await=end
    run -0 "$PYTHON" "$ROOT/tests/support/clients.py" together "$PORT" "$(<ready)"
    [[ ${#lines[@]} == 4 && $output == *"pid=$(<ready) $HOST pid=ready await=end"* ]]
    [[ $(grep -cE '^pid=([012]) no process \1 ' <<<"$output") == 3 ]]
}

@test "requests that wait are few, and free their place when the client leaves" {
    serve -- "$HOST" pid=ready await=end
    waiting=()
    for _ in {1..8}; do
        in_background curl -s "$SITE/debug/pprof/heap?seconds=3000"
        waiting+=("$STARTED")
    done
    eventually eval '[[ $(ss -Htn state established "dport = :$PORT" | wc -l) == 8 ]]'
    eventually eval '[[ $(status_of "/debug/pprof/heap?seconds=1") == 429 ]]'
    kill "${waiting[@]:1}"
    eventually eval '[[ $(status_of "/debug/pprof/heap?seconds=1") == 200 ]]'
    touch end
    eventually eval '! kill -0 "${waiting[0]}" 2>/dev/null'
}

@test "a port in use or a bad value stops run before the command starts" {
    start_mock other --port "$PORT"
    run -2 heapsip run --ledgers ledgers --listen "$PORT" -- touch started
    [[ $output == *"$PORT: Address already in use"* ]]
    for option in --listen=0 --listen=65536 --listen=localhost --listen=::1:80 --pyroscope=nowhere --label=x; do
        run -2 heapsip run --ledgers ledgers "$option" -- touch started
        [[ $output == "heapsip: ${option%=*}: "* ]]
    done
    run -2 heapsip run --ledgers ledgers --listen "$(free_port)" --listen-token-file missing -- touch started
    [[ ! -e started ]]
}

@test "under plain preload the variables are enough, and the host holds no socket" {
    echo secret >token
    in_background env LD_PRELOAD="$LIBRARY" HEAPSIP_LEDGERS=ledgers HEAPSIP_LISTEN="localhost:$PORT" \
        HEAPSIP_LISTEN_TOKEN_FILE=token "$HOST" hold=8 pid=ready await=end
    eventually lists "$STARTED"
    [[ $(status_of /metrics) == 401 ]]
    [[ -z $(find "/proc/$STARTED/fd" -lname 'socket:*' ! -name '[012]') ]]
    touch end
    eventually eval '[[ $(status_of /) == 000 ]]'
}

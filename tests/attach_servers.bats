#!/usr/bin/env bats
# Attaching to Debian's servers while they work, on loopback.
load support/common
load support/attach

# The servers' users need a folder that they can reach.
enter_public_folder() {
    public=$(mktemp -d) && chmod 755 "$public" && cd "$public" && port=$(free_port)
    export HEAPSIP_OUT=$PWD/out
}

# serve COMMAND...: sets $host.
serve() {
    "$@" >server.log 2>&1 3>&- &
    host=$!
    started+=("$host")
}

# keep_busy COMMAND...: repeats it until `end_load`, which fails if it ever did.
keep_busy() {
    (until [[ -e enough ]]; do "$@" >>load.log 2>&1 || exit; done) 3>&- &
    load=$!
    started+=("$load")
    eventually test -s load.log
}

end_load() {
    touch enough && wait "$load"
}

has_sampled() {
    heapsip dump "$1" -o now.pb.gz && heapsip top --json --type alloc_space now.pb.gz | jq -e '.total > 0' >/dev/null
}

redis() {
    redis-cli -p "$port" "$@" | tr -d '\r'
}

used_memory() {
    redis info memory | sed -n 's/^used_memory://p'
}

@test "Redis under load: what it gains after attaching is within 15% of used_memory, and its frees are seen" {
    enter_public_folder
    serve redis-server --port "$port" --bind 127.0.0.1 --save '' --enable-debug-command yes
    answers() { [[ $(redis ping 2>&1) == PONG ]]; }
    eventually answers
    redis debug populate 30000 earlier 1000
    keep_busy redis-benchmark -p "$port" -n 2000 -c 4 -t set,get -r 100 -q
    heapsip attach "$host" --stay --sample-bytes 64K 3>&-
    before=$(used_memory)
    redis -n 1 debug populate 50000 later 1000
    heapsip dump "$host" -o now.pb.gz
    within "$(heapsip top --json now.pb.gz | jq .total)" "$(($(used_memory) - before))" 15
    redis bgsave
    redis -n 1 flushdb sync
    heapsip dump "$host" -o now.pb.gz
    (($(heapsip top --json now.pb.gz | jq .total) < 3000000))
    heapsip detach "$host"
    has_no_ledger
    end_load
    has_saved() { redis info persistence | grep -c -x -e rdb_bgsave_in_progress:0 -e rdb_last_bgsave_status:ok | grep -qx 2; }
    eventually has_saved
    run ! grep -i error load.log
}

has_workers() {
    [[ $(pgrep -c -u nobody -P "$host") == 2 ]]
}

@test "nginx under load: its unprivileged workers are taken, and so are those of a reload" {
    enter_public_folder
    echo hello >index.html
    cat >nginx.conf <<END
daemon off; user nobody nogroup; worker_processes 2; pid $PWD/nginx.pid; error_log $PWD/error.log warn;
events {}
http { access_log off; server { listen 127.0.0.1:$port reuseport; root $PWD; keepalive_timeout 0; } }
END
    serve nginx -e error.log -p "$PWD" -c nginx.conf
    eventually has_workers
    mapfile -t workers < <(pgrep -P "$host")
    started+=("${workers[@]}")
    keep_busy curl -fsS --retry 1 --retry-all-errors "http://127.0.0.1:$port/?[1-100]"
    heapsip attach "$host" --stay --children 3>&-
    for worker in "${workers[@]}"; do
        eventually has_sampled "$worker"
    done
    run ! grep -v hello load.log
    kill -HUP "$host"
    for worker in "${workers[@]}"; do
        eventually test ! -e "/proc/$worker"
    done
    eventually has_workers
    mapfile -t workers < <(pgrep -P "$host")
    started+=("${workers[@]}")
    for worker in "${workers[@]}"; do
        eventually has_sampled "$worker"
    done
    heapsip detach "$host"
    for process in "$host" "${workers[@]}"; do
        has_no_ledger "$process"
    done
    end_load
    kill -QUIT "$host"
    wait "$host"
    [[ ! -s error.log && ! -s server.log ]]
}

@test "PostgreSQL under pgbench: a session that was open before is recorded, and no transaction fails" {
    enter_public_folder
    local programs=(/usr/lib/postgresql/*/bin) as_postgres=(setpriv --reuid postgres --regid postgres --clear-groups)
    PATH=$PATH:${programs[0]}
    export PGHOST=127.0.0.1 PGPORT=$port PGUSER=postgres
    install -d -o postgres data
    "${as_postgres[@]}" initdb --no-sync --auth trust data >/dev/null
    serve "${as_postgres[@]}" postgres -D data -k '' -c fsync=off -c listen_addresses=127.0.0.1
    eventually pg_isready -q
    pgbench -q -i
    keep_busy pgbench -n -c 2 -t 100
    mkfifo queries
    psql -XqAt <queries >answers 3>&- &
    exec 7>queries
    echo 'select pg_backend_pid();' >&7
    eventually test -s answers
    backend=$(<answers)

    heapsip attach "$host" --stay --children --sample-bytes 16K 2>said 3>&- 7>&-
    # It was forked inside a signal handler, and never leaves that.
    run ! has_no_ledger "$(pgrep -P "$host" -f 'postgres: walwriter')"
    for number in {1..1000}; do
        echo "prepare find_$number as select * from pgbench_accounts where aid = \$1;"
    done >&7
    echo "select 'prepared';" >&7
    eventually grep -q prepared answers
    heapsip detach "$host"
    (($(cumulative PrepareQuery out/*."$backend".*/*.final.pb.gz) > 3000000))
    for process in "$host" "$backend"; do
        has_no_ledger "$process"
    done
    exec 7>&-
    end_load
    kill -INT "$host"
    wait "$host"
    run ! grep -E 'ERROR|PANIC|terminated by signal' server.log
    run ! grep 'failed transactions: [^0]' load.log
}

#!/usr/bin/env bats
# Real servers on loopback, under load.
load support/common
load support/library

# Unprivileged workers need a folder and a library that they can reach.
setup() {
    OPEN_FOLDER=$(mktemp -d /tmp/heapsip-test.XXXXXX)
    cd "$OPEN_FOLDER" || return 1
    cp -r "$BUILD/bin" "$BUILD/lib" .
    chmod -R a+rX .
    PATH=$OPEN_FOLDER/bin:$PATH
    PORT=$(free_port)
}

teardown() {
    [[ -z ${SERVER:-} ]] || { kill "$SERVER" 2>/dev/null && wait "$SERVER"; } || true
    rm -rf "$OPEN_FOLDER"
}

serve() {
    HEAPSIP_SEED=1 heapsip run --quiet --out out --ledgers ledgers --every 500ms "$@" >server.log 2>&1 3>&- &
    SERVER=$!
}

was_sampled() {
    (($(total --type alloc_space out/*.*."$1".*/*.final.pb.gz) > 0))
}

redis() {
    redis-cli -p "$PORT" "$@" | tr -d '\r'
}

redis_says() {
    redis info 2>/dev/null | grep -qx "$1"
}

@test "Redis with 300 MB: the live total is within 15% of used_memory, and BGSAVE has its own profile" {
    serve -- redis-server --port "$PORT" --bind 127.0.0.1 --save '' --enable-debug-command yes
    eventually redis_says loading:0
    redis debug populate 280000 key 1000
    local used pid
    used=$(redis info memory | sed -n 's/^used_memory://p')
    pid=$(redis info server | sed -n 's/^process_id://p')
    ((used > 280000000))
    heapsip dump "$pid" -o now.pb.gz
    within "$(total now.pb.gz)" "$used" 15
    go tool pprof -top now.pb.gz 2>&1 | grep -q debugCommand

    # A child that is brief and holds little of its own leaves no profile. This sleeps after every sixth key.
    redis config set rdb-key-save-delay -6
    redis bgsave
    redis-benchmark -p "$PORT" -n 20000 -t set,get,lpush -r 1000 -q >load.txt
    run ! grep -i error load.txt
    eventually redis_says rdb_bgsave_in_progress:0
    redis_says rdb_last_bgsave_status:ok
    redis shutdown nosave
    wait "$SERVER"
    equal "$(finals redis-server | wc -l)" 2
    for final in $(finals redis-server); do
        within "$(total "$final")" "$used" 15
    done
}

has_workers() {
    [[ $(pgrep -c -u nobody -P "$(cat nginx.pid)") == 2 ]]
}

has_ended() {
    ! kill -0 "$@" 2>/dev/null
}

@test "nginx serves through a reload, and each unprivileged worker has its own profiles" {
    echo hello >index.html
    cat >nginx.conf <<EOF
daemon off; user nobody nogroup; worker_processes 2; pid $PWD/nginx.pid; error_log $PWD/error.log warn;
events {}
http { access_log off; server { listen 127.0.0.1:$PORT reuseport; root $PWD; keepalive_requests 5; } }
EOF
    serve --sample-bytes 4K -- nginx -e error.log -p "$PWD" -c nginx.conf
    load_workers() {
        eventually has_workers
        sleep 1 # a worker that is not seen to live for a second leaves no profile
        equal "$(curl -fsS "http://127.0.0.1:$PORT/?[1-1000]" | grep -c hello)" 1000
        pgrep -P "$(cat nginx.pid)" >>workers
    }
    eventually test -s nginx.pid
    load_workers
    kill -HUP "$(cat nginx.pid)"
    for worker in $(<workers); do
        eventually has_ended "$worker"
    done
    load_workers
    kill -QUIT "$(cat nginx.pid)"
    wait "$SERVER"
    equal "$(sort -u workers | wc -l) $(cat error.log server.log)" "4 "
    for worker in $(<workers); do
        was_sampled "$worker"
    done
}

@test "PostgreSQL serves pgbench, and each backend has its own profiles" {
    local programs=(/usr/lib/postgresql/*/bin) as_postgres=(setpriv --reuid postgres --regid postgres --clear-groups)
    PATH=$PATH:${programs[0]}
    export PGHOST=127.0.0.1 PGPORT=$PORT PGUSER=postgres
    install -d -o postgres data
    "${as_postgres[@]}" initdb --no-sync --auth trust data >/dev/null
    serve --sample-bytes 4K -- "${as_postgres[@]}" postgres -D data -k '' -c fsync=off -c log_connections=on \
        -c listen_addresses=127.0.0.1
    eventually pg_isready -q
    pgbench -q -i
    PGAPPNAME=load pgbench -n -c 4 -T 3 | grep 'failed transactions: 0 '
    kill -TERM "$(head -n 1 data/postmaster.pid)"
    wait "$SERVER"
    run ! grep -E 'ERROR|PANIC|terminated by signal' server.log
    mapfile -t backends < <(grep -oP '\[\K[0-9]+(?=\].*application_name=load)' server.log | tail -n 4)
    equal "${#backends[@]}" 4
    for backend in "${backends[@]}"; do
        was_sampled "$backend"
    done
}

@test "sqlite3 gives the same output with and without us" {
    local work='create table t as select value, printf("%.*c", value % 300, "x") || value a from generate_series(1, 100000);
        create index i on t(a); select value % 97, count(*), max(a) from t group by 1 order by 3;'
    sqlite3 :memory: "$work" >without.txt
    record --sample-bytes 4K -- sqlite3 :memory: "$work" >with.txt
    equal "$(wc -l <with.txt)" 97
    cmp without.txt with.txt
    (($(total --type alloc_space "$(finals)") > 20000000))
}

# shellcheck disable=SC2034 # the tests read $host
# Packaged programs whose memory is made to grow. Each function leaves the process in $host, and its folder is $PWD.

# in_session COMMAND...: runs a client on the standard input, which then stays open, until it has printed "ready".
in_session() {
    : >session.out
    cat >session.in
    tail -n +1 -f session.in 3>&- > >(exec "$@" >>session.out 3>&-) &
    HELPERS+=($!)
    eventually grep -q ready session.out
}

in_background() {
    "$@" >server.out 2>&1 3>&- &
    host=$!
    HELPERS+=("$host")
}

end_helpers() {
    for helper in "${HELPERS[@]}"; do
        kill "$helper" 2>/dev/null || true
    done
    for helper in "${HELPERS[@]}"; do
        wait "$helper" || true
    done
}

# A backend that never deallocates its prepared statements.
grow_postgres() {
    local programs=(/usr/lib/postgresql/*/bin) as_postgres=(setpriv --reuid postgres --regid postgres --clear-groups)
    install -d -o postgres data
    "${as_postgres[@]}" "${programs[0]}/initdb" --no-sync --auth trust data >/dev/null
    in_background "${as_postgres[@]}" "${programs[0]}/postgres" -D data -k "$PWD/data" -c listen_addresses= -c fsync=off
    eventually "${programs[0]}/pg_isready" -qh "$PWD/data"
    in_session "${programs[0]}/psql" -qAt -h "$PWD/data" -U postgres < <(
        seq -f "prepare s%g as select relname, relkind from pg_class where oid = \$1;" 4000
        echo "select pg_backend_pid(), 'ready';"
    )
    host=$(cut -d '|' -f 1 session.out)
}

# grow_mariadb: the statements are on the standard input.
grow_mariadb() {
    in_background mariadbd --no-defaults --user=root --datadir="$PWD" --socket="$PWD/socket" --skip-networking \
        --skip-grant-tables --skip-innodb --default-storage-engine=MyISAM --max-heap-table-size=1G \
        --key-buffer-size=1M --aria-pagecache-buffer-size=1M
    eventually mariadb-admin --no-defaults -S socket ping >/dev/null 2>&1 </dev/null
    in_session mariadb --no-defaults -S socket --unbuffered < <(
        echo 'create database shop; use shop;'
        cat
        echo "select 'ready';"
    )
}

# grow_bash SCRIPT
grow_bash() {
    mkfifo never
    in_background bash -c "$1; echo ready; read -r <never"
    eventually grep -q ready server.out
}

# A table in a database that is kept in memory.
grow_sqlite() {
    in_session sqlite3 <<<"create table orders as select value, randomblob(1000) from generate_series(1, 30000);
.system echo \$PPID ready"
    host=$(cut -d ' ' -f 1 session.out)
}

# Items that never expire.
grow_memcached() {
    in_background memcached -u root -s "$PWD/socket" -m 256
    eventually test -S socket
    "$PYTHON" - <<'END'
import socket
client = socket.socket(socket.AF_UNIX)
client.connect("socket")
for number in range(30000):
    client.sendall(b"set key%d 0 0 1000 noreply\r\n%s\r\n" % (number, b"x" * 1000))
client.sendall(b"version\r\n")
client.recv(100)
END
}

# Retained messages.
grow_mosquitto() {
    printf 'listener 0 %s/socket\nallow_anonymous true\nuser root\nlog_type error\n' "$PWD" >settings
    in_background mosquitto -c settings
    eventually test -S socket
    "$PYTHON" - <<'END'
import socket
client = socket.socket(socket.AF_UNIX)
client.connect("socket")
def send(kind, body):
    client.sendall(bytes([kind, len(body) % 128 | 128, len(body) // 128] if len(body) > 127 else [kind, len(body)]) + body)
send(0x10, b"\0\4MQTT\4\2\0\0\0\1a")
client.recv(4)
for number in range(15000):
    topic = b"device/%d/%d" % divmod(number, 300)
    send(0x31, len(topic).to_bytes(2, "big") + topic + b"x" * 2000)
send(0xC0, b"")
client.recv(2)
END
}

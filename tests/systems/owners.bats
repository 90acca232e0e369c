#!/usr/bin/env bats
# `holders` on packaged programs whose memory is made to grow: the first owner is what their maintainers would name.
# shellcheck disable=SC2154 # each grow_ function sets $host
load ../support/common
load ../support/systems
load ../support/holders
load ../support/growing

# PostgreSQL's user must be able to enter the folder.
setup() {
    FOLDER=$(mktemp -d -p /tmp)
    chmod 755 "$FOLDER"
    cd "$FOLDER" || return 1
}

teardown() {
    end_helpers
    rm -rf "$FOLDER"
}

# leads PATTERN MEGABYTES: the first owner matches, has at least that much, and has nine tenths of all.
leads() {
    ask "$host"
    holds ".total as \$total | .owners[0] | (.root | test(\"^($1)\$\")) and .bytes >= $2e6 and .bytes > 0.9 * \$total"
}

# bats test_tags=ci
@test "PostgreSQL: prepared statements are in CacheMemoryContext" {
    grow_postgres
    leads CacheMemoryContext 40
}

# bats test_tags=ci
@test "Mosquitto: retained messages are in db" {
    grow_mosquitto
    leads db 30
}

@test "MariaDB: prepared statements belong to the sessions in server_threads" {
    grow_mariadb < <(
        echo 'create table orders (id int primary key, note text);'
        seq -f "prepare s%g from 'select * from orders where id = ?';" 3000
    )
    leads server_threads 80
}

@test "bash: an associative array is in shell_variables" {
    # shellcheck disable=SC2016 # that bash expands it.
    grow_bash 'declare -A seen; for ((i = 0; i < 100000; i++)); do seen[key$i]="the value of key $i"; done'
    leads shell_variables 8
}

@test "SQLite: a database in memory is in globalDb, if the program has its symbols" {
    PATH=$(conda_environment sqlite)/bin:$PATH grow_sqlite
    leads globalDb 30
}

@test "SQLite as Debian strips it: the variable is told by the functions that get the connection" {
    grow_sqlite
    leads 'sqlite3.0x[0-9a-f]+ .passed to sqlite3_.*' 30
}

@test "memcached as Debian strips it: the slab classes and the hash table are told by their messages" {
    grow_memcached
    leads 'memcached.0x[0-9a-f]+ .used beside .*slab.*' 30
    holds 'any(.owners[]; .root | test("used beside .Hash table"))'
}

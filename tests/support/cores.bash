# Makes core files of $host. Load it after holders.
# shellcheck disable=SC2154 # `start` sets $host

start_dumpable() {
    start prlimit --core=unlimited "$@"
}

# dump_by_gcore FILE
dump_by_gcore() {
    gdb -nx -batch -iex 'set debuginfod enabled off' -iex 'set auto-solib-add off' --readnever -p "$host" -ex "gcore $1" >gdb.out 2>&1 ||
        { cat gdb.out && return 1; }
}

# dump_by_kernel FILE: ends the process. The kernel must be set to write cores to the working folder, as it is by default.
dump_by_kernel() {
    local pattern
    pattern=$(</proc/sys/kernel/core_pattern)
    [[ $pattern == core* && $pattern != */* ]] || { echo "kernel.core_pattern is $pattern; this test needs 'core'" && return 1; }
    kill -ABRT "$host"
    wait "$host" || true
    host=
    mv core* "$1"
}

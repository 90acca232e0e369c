# A memory cgroup below ours, of version 1 or 2, without swap.

# make_cgroup LIMIT: sets `cgroup` to its folder, and LIMITED to the words that start a command in it.
make_cgroup() {
    local own
    own=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
    if [[ -n $own ]]; then
        cgroup=/sys/fs/cgroup/memory$own/heapsip-test-$$
        mkdir "$cgroup" && echo "$1" >"$cgroup/memory.limit_in_bytes" && echo 0 >"$cgroup/memory.swappiness"
    else
        cgroup=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/heapsip-test-$$
        mkdir "$cgroup" && echo "$1" >"$cgroup/memory.max" && echo 0 >"$cgroup/memory.swap.max"
    fi
    # shellcheck disable=SC2016,SC2034
    LIMITED=(sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$cgroup")
}

oom_kills() {
    cat "$cgroup"/memory.{oom_control,events} 2>/dev/null | sed -n 's/^oom_kill //p'
}

# Ends what the test has left in it.
remove_cgroup() {
    rm -f "${ballast-}"
    xargs -r kill -KILL <"$cgroup/cgroup.procs" 2>/dev/null || true
    eventually rmdir "$cgroup" 2>/dev/null
}

# leave_room BYTES: fills the rest of it with `ballast`, a file in shared memory.
leave_room() {
    local limit used cache
    limit=$(cat "$cgroup"/memory.{limit_in_bytes,max} 2>/dev/null || true)
    used=$(cat "$cgroup"/memory.{usage_in_bytes,current} 2>/dev/null || true)
    cache=$(awk '/^((in)?active_file|slab_reclaimable) / { sum += $2 } END { print sum }' "$cgroup/memory.stat")
    ballast=/dev/shm/heapsip-test-$$
    "${LIMITED[@]}" fallocate -l $((limit - used + cache - $1)) "$ballast"
}

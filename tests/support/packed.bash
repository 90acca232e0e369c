# For the tests that run holders_packed. Load it after holders.
# shellcheck disable=SC2154 # `start` sets $host

# said FIELD: what the program printed.
said() {
    head -n 1 host.out | jq ".$1"
}

# The answer agrees with malloc_usable_size, and with the allocator's own total where it has one. A thread's stack
# may share a few blocks with g_kept, and an old link of a free list may hold a lost one. jemalloc's total includes
# the stacks of its caches.
agrees_with_the_program() {
    within "$(jq '.holders[] | select(.root == "g_kept").retained' answer.json)" "$(said kept)" 0.01
    within "$(jq '.holders[] | select(.root == "g_vectors").retained' answer.json)" "$(said vectors)" 1
    within "$(jq .unreachable answer.json)" "$(said lost)" 1
    holds "all(.holders[]; .root != \"g_dangling\" or .retained < 50000) and all(.holders[]; .kind != \"shared\" or .retained < 150000)"
    holds ".total - $(said kept) - $(said vectors) - $(said lost) | . > 4096000 and . < 4300000"
    holds "$(said total) == 0 or ($(said total) - .total | . >= 0 and . < 150000)"
}

# walks COMMAND...: runs the program by way of that command.
walks() {
    start "$@" "$PROGRAMS/holders_packed" huge
    ask "$host"
    agrees_with_the_program
    stop
}

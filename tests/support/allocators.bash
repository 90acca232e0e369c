# Checks of an allocator's own interface, for each version that the tests know. These need support/library.

# Exports whose names suggest that they make or free a block, but which need no hook.
NEED_NO_HOOK=(
    # They ask, configure or report.
    '.*(size|stats|mallctl|mallinfo|mallopt|new_mode|nallocx|sallocx).*' '(MallocHook|MallocExtension|TCMalloc).*'
    mi_register_deferred_free
    # They make or merge heaps, and no block is born or dies.
    'mi_(heap|subproc)_new.*' mi_heap_delete
    # The block stays where it is, and its sample keeps the first size.
    'mi_+expand'
    # These rare strings are not sampled, so none can look like a leak.
    'mi_w?dupenv_s' mi_wcsdup
    # A stated limit.
    mi_subproc_destroy
)

# hooks_all_exports LIBRARY: every function that it exports to make or free blocks leads to a hook of ours.
hooks_all_exports() {
    local names
    mapfile -t names < <(nm -D --defined-only "$1" | awk '$2 ~ /[TWi]/ && $3 !~ /^__st(art|op)_/ { print $3 }' |
        grep -P '^_Z[nd]|^(?!_Z).*(alloc|free|new|delete|dup|memalign|destroy|expand)')
    ((${#names[@]} > 25))
    LD_PRELOAD=$1 record -- "$PROGRAMS/own_interfaces" "${names[@]}" >unhooked
    # Whatever has "free" or "delete" and a size in its name frees a block.
    equal "$(grep -E '(free|delete).*size' unhooked; printf '%s\n' "${NEED_NO_HOOK[@]}" | grep -vxEf - unhooked)" ""
}

# counts_own_interface LIBRARY [MORE_BYTES]
counts_own_interface() {
    local kept
    kept=$(LD_PRELOAD=$1 record --sample-bytes 1 -- "$PROGRAMS/own_interfaces")
    ((kept > 20 * 512))
    equal "$(cumulative keeps_one_block "$(finals own_interfaces)")" $((kept + ${2:-0}))
    equal "$(cumulative must_be_freed "$(finals own_interfaces)")" 0
    equal "$(cumulative fill_and_destroy_heap --ignore 'dlsym' "$(finals own_interfaces)")" 0
}

# counts_each_block_once LIBRARY FEWEST_ENTRY_POINTS
counts_each_block_once() {
    LD_PRELOAD=$1 record --sample-bytes 1 -- "$PROGRAMS/entry_points" "$PROGRAMS/libnew_plugin.so" >called
    local final wanted
    final=$(finals)
    (($(wc -l <called) >= $2))
    for wanted in inuse_space:4096 alloc_space:8192; do
        # Looking a function up may allocate, so only what lies directly in a via_* function counts.
        heapsip convert --type "${wanted%:*}" --ignore 'dlsym|_dl_' "$final" -o stacks.folded
        equal "$(sed -nE 's/.*;(via_[a-z_]+)[; ].*\b([0-9]+)$/\1 \2/p' stacks.folded |
            awk '{ sum[$1] += $2 } END { for (name in sum) print name, sum[name] }' | sort)" \
            "$(sed "s/$/ ${wanted#*:}/" called | sort)"
    done
    equal "$(cumulative first_home "$final")" 100
    equal "$(cumulative second_home --ignore 'dlsym|_dl_' "$final")" 50000
}

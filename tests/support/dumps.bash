# Heap dumps that gperftools and jemalloc write during a test.

# gperftools_dump COMMAND...: leaves exact.heap, with every block that is live at exit.
gperftools_dump() {
    rm -f dump.*.heap
    LD_PRELOAD=libtcmalloc.so.4 HEAPPROFILE=$PWD/dump "$@" 2>gperftools.log
    local dumps=(dump.*.heap)
    mv "${dumps[-1]}" exact.heap
}

# jemalloc_dump LOG2_OF_PERIOD COMMAND...: leaves jemalloc.heap.
jemalloc_dump() {
    LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF="prof:true,prof_final:true,prof_prefix:dump,lg_prof_sample:$1" "${@:2}"
    mv dump.*.f.heap jemalloc.heap
}

# stack_of SIZE: the folded stack that holds just so many bytes in exact.heap.
stack_of() {
    heapsip convert exact.heap -o exact.folded && sed -n "s/ $1\$//p" exact.folded
}

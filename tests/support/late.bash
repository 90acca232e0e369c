# For programs that load the library into themselves through tests/programs/late.h. These need support/library.

use_late_library() {
    export LATE_LIBRARY=$1 LATE_OUT=$PWD/out LATE_LEDGERS=$PWD/ledgers LATE_SEED=1 LATE_BUDGET=0 LATE_SAMPLE_BYTES=1
}

# collected COMMAND...: runs it, and then writes its profiles into a fresh ./out.
collected() {
    rm -rf out ledgers{,.unwanted}
    "$@"
    LD_PRELOAD='' heapsip collect --once --quiet --out out --ledgers ledgers
}

# A `record` for the checks of support/allocators, under a copy that was loaded late.
record_late() {
    [[ $1 == --sample-bytes ]]
    collected env LATE_SAMPLE_BYTES="$2" LD_PRELOAD="$PROGRAMS/liblate.so ${LD_PRELOAD:-}" "${@:4}"
}

# sees_every_free PLUGIN COMMAND...: the command runs late_cases, with a scenario that ends in its `frees`.
sees_every_free() {
    cp "$1" later_plugin.so
    collected "${@:2}" "$1" ./later_plugin.so
    local final mappings
    final=$(finals) mappings=$(compgen -G 'out/*/mmap/*.final.pb.gz')
    equal "$(cumulative must_be_freed --type alloc_space "$final")" $((5 * 4096))
    (($(cumulative must_be_freed_in_libc --type alloc_space "$final") > 32768))
    equal "$(total --focus must_be_freed "$final")" 0
    equal "$(cumulative keep_by_saved_pointer "$final")" 4096
    equal "$(cumulative must_be_unmapped --heap mmap --type alloc_space "$mappings")" "$MIB"
    equal "$(total --heap mmap "$mappings")" "$MIB"
    equal "$(heapsip top "$final" | grep '^Note' | grep -v 'Names are missing' | cut -c 1-47)" "Note: heapsip was attached to a running process"
}

# starts_afresh COMMAND...: the command runs late_cases.
starts_afresh() {
    collected "$@" rounds
    equal "$(cumulative keep_in_last_round "$(finals)") $(total "$(finals)")" "4096 4096"
    equal "$(total --focus 'must_be|keep_while' --type alloc_space "$(finals)")" 0
}

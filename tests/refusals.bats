#!/usr/bin/env bats
# The kernel refuses the library its Nth request for memory, room or a descriptor, for rising N. Anything but harm will
# do, as long as a profile that lacks something says so.
load support/common
load support/library

tour() {
    rm -rf refused ledgers out
    # shellcheck disable=SC2016
    bash -c 'for open in /proc/$$/fd/*; do ((${open##*/} < 3)) || eval "exec ${open##*/}>&-"; done; exec env "$@"' - \
        LD_PRELOAD="$PROGRAMS/libheapsip_refused.so${ALLOCATOR-}" HEAPSIP_OUT="$PWD/out" HEAPSIP_LEDGERS="$PWD/ledgers" \
        HEAPSIP_COLLECTOR=none HEAPSIP_SAMPLE_BYTES=1 "$@" "$PROGRAMS/grand_tour" 2>said
}

# The parent's ledger is the one that has a failure.
profile_is_true_or_says_why_not() {
    exists 'ledgers/*.ledger' || { grep -q 'not profiling' said && return; }
    run ! exists 'ledgers/.*.ledger'
    heapsip collect --once --out out --ledgers ledgers
    local final
    final=$(dirname out/*/*.alloc-failed.pb.gz)
    final=$(compgen -G "$final/*.final.pb.gz")
    [[ $(cumulative tour_keeps "$final") == 600000 ]] || zgrep -qa '#heapsip note=' "$final"
}

# refuse_each CHECK VARIABLE...: until a tour ends before the call that was to be refused.
refuse_each() {
    local call=0
    while ((call++ == 0)) || [[ -e refused ]]; do
        echo "refusing call $call"
        tour REFUSE=$call "${@:2}" || { cat said && return 1; }
        "$1"
    done
    ((call > 50))
}

@test "one refusal does no harm, and the profile is true or says what it lacks" {
    refuse_each profile_is_true_or_says_why_not
}

@test "refusals from then on do no harm, also while another allocator is being hooked" {
    ALLOCATOR=" $SYSTEM_LIBRARIES/libjemalloc.so.2" refuse_each true REFUSE_ALL_LATER=1
}

# For the tests of attach and detach. Load common.bash first.
setup() {
    enter_scratch_folder
    export PATH=$PROGRAMS:$PATH HEAPSIP_LEDGERS=$PWD/ledgers HEAPSIP_OUT=$PWD/out HEAPSIP_SEED=1 HEAPSIP_SAMPLE_BYTES=1K
    started=()
}

teardown() {
    kill -KILL "${started[@]}" 2>/dev/null || true
    ((${#started[@]} == 0)) || wait "${started[@]}" 2>/dev/null || true
    [[ -z ${public-} ]] || rm -rf "$public"
}

# start_host COMMAND...: runs it until it says "ready", as $host.
start_host() {
    : >host.out
    "$@" >>host.out 2>&1 3>&- &
    host=$!
    started+=("$host")
    eventually grep -q '^ready' host.out
}

is_unharmed() {
    ! grep -E '^harm|^call' host.out && grep -qE '^State:.[RSD]' "/proc/$host/status" &&
        ! grep -E '^TracerPid:.[1-9]' "/proc/$host"/task/*/status
}

is_untouched() {
    is_unharmed && ! grep -F libheapsip "/proc/$host/maps"
}

# has_no_ledger [PID]
# shellcheck disable=SC2120
has_no_ledger() {
    ! grep -qF .ledger "/proc/${1:-$host}/maps"
}

# has_lost PID: its newest profile has ten blocks of lose_block, and has seen the frees of those of use_block.
has_lost() {
    heapsip dump "$1" -o now.pb.gz 2>/dev/null && (($(cumulative lose_block now.pb.gz) >= 1000000)) &&
        (($(cumulative use_block --type alloc_space now.pb.gz) >= 900000 && $(cumulative use_block now.pb.gz) <= 100000))
}

# A whole visit to a host of the case `leak`, which leaves a final profile with its site.
visit() {
    rm -rf out
    heapsip attach "$host" --stay "$@" 3>&-
    eventually has_lost "$host"
    heapsip detach "$host"
    has_no_ledger
    (($(cumulative lose_block out/*/*.final.pb.gz) >= 1000000))
    is_unharmed
}

# is_refused PATTERN [PREFIX...]
is_refused() {
    run -1 "${@:2}" heapsip attach "$host" --for 1s
    # shellcheck disable=SC2154,SC2053 # run sets output, and the pattern is one.
    [[ $output == *$1* && ! -e out ]] || { echo "$output" && return 1; }
    ! grep -F libheapsip "/proc/$host/maps"
}

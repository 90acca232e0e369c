# Helpers for the tests of libheapsip.so.
export SYSTEM_LIBRARIES=/usr/lib/x86_64-linux-gnu
export MIB=$((1 << 20))

# record OPTIONS... -- COMMAND...: a seeded, quiet run into ./out.
record() {
    HEAPSIP_SEED=1 heapsip run --quiet --out out --ledgers ledgers "$@"
}

# preloaded COMMAND...
preloaded() {
    env LD_PRELOAD="$LIBRARY" HEAPSIP_OUT="$PWD/out" HEAPSIP_LEDGERS="$PWD/ledgers" "$@"
}

# finals [NAME]: the final profiles, one a line.
finals() {
    compgen -G "out/${1:-*}.*/*.final.pb.gz"
}

has_finals() {
    [[ $(finals "${2:-}" | wc -l) -ge $1 ]]
}

total() {
    heapsip top --json "$@" | jq .total
}

# fact KEY FILE: the value of a #heapsip comment.
fact() {
    go tool pprof -raw "$2" | sed -n "s/^Comment: #heapsip $1=//p"
}

# stack_of FUNCTION FILE: the folded stacks that pass through it, without their values.
stack_of() {
    heapsip convert "$2" -o stacks.folded
    grep -E "(^|;)$1[; ]" stacks.folded | sed 's/ [0-9]*$//'
}

equal() {
    [[ $1 == "$2" ]] || { printf 'got:    %s\nwanted: %s\n' "$1" "$2" && return 1; }
}

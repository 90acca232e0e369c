# For the tests of run, collect, ps and dump. Each has a ledger folder of its own, and a seeded sampler.
setup() {
    enter_scratch_folder
    export PATH=$PROGRAMS:$PATH HEAPSIP_LEDGERS=$PWD/ledgers HEAPSIP_OUT=$PWD/out HEAPSIP_SEED=1
    started=()
}

teardown() {
    touch "$BATS_TEST_TMPDIR/go"
    mapfile -t lingering < <(collectors "$BATS_TEST_TMPDIR/.*")
    kill -KILL "${started[@]}" "${lingering[@]}" 2>/dev/null || true
    [[ -z ${public-} ]] || rm -rf "$public"
    [[ -z ${LIMITED-} ]] || remove_cgroup
}

# start COMMAND...: in the background, with its stderr added to the file `said`; sets `pid`.
start() {
    "$@" >/dev/null 2>>said 3>&- &
    pid=$!
    started+=("$pid")
}

# Blocks of 100 kB are then all sampled, each with its own size as its weight.
exactly() {
    export HEAPSIP_SAMPLE_BYTES=1K
}

preloaded() {
    env LD_PRELOAD="$LIBRARY" "$@"
}

# The detached collectors of this test's output folder.
collectors() {
    pgrep -f "heapsip collect --detached --out ${1:-$PWD/out}( |\$)"
}

no_collector() {
    ! collectors "$@" >/dev/null
}

is_empty() {
    [[ -z $(ls -A "$1") ]]
}

count() {
    compgen -G "$1" | wc -l
}

# has_at_least N PATTERN
has_at_least() {
    (($(count "$2") >= $1))
}

# fact KEY FILE
fact() {
    "$PYTHON" - "$@" <<'END'
import gzip, re, sys
data = gzip.open(sys.argv[2]).read()
for found in re.finditer(rb"#heapsip " + sys.argv[1].encode() + b"=", data):
    before = data[found.start() - 2:found.start()]
    length = before[0] - 128 + 128 * before[1] if before[0] > 127 else before[1]
    print(data[found.end():found.start() + length].decode())
END
}

# Makes `public`, a folder that other users can reach, with a copy of the product and of puppet in it.
make_public_copy() {
    public=$(mktemp -d)
    mkdir "$public/bin" "$public/lib"
    cp "$BUILD/bin/heapsip" "$PROGRAMS/puppet" "$public/bin"
    cp "$LIBRARY" "$public/lib"
    chmod -R a+rX "$public"
    export PATH=$public/bin:$PATH LIBRARY=$public/lib/libheapsip.so
}

# shellcheck disable=SC2034
AS_NOBODY=(setpriv --reuid 65534 --regid 65534 --clear-groups)

# privately FUNCTION [ITS $0]: runs it where its mounts affect no one else.
privately() {
    unshare --mount bash -ec "$(declare -f eventually exists count has_at_least within cumulative start is_empty \
        preloaded collectors no_collector "$1"); $(declare -p AS_NOBODY); set -x; $1" "${@:2}"
}

# Loaded by every .bats file. Each test runs in its own empty folder, with the built command first on PATH.
bats_require_minimum_version 1.5.0

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD=${BUILD:-$ROOT/build}
export ROOT BUILD
export LIBRARY=$BUILD/lib/libheapsip.so
export PROGRAMS=$BUILD/tests/programs
export PYTHON=/usr/bin/python3
unset DEBUGINFOD_URLS HEAPSIP_SYMBOLS # no test asks a real server
export PATH=$BUILD/bin:$PATH:/usr/sbin

# A file that defines its own setup calls this first.
enter_scratch_folder() {
    cd "$BATS_TEST_TMPDIR" || return 1
}

setup() {
    enter_scratch_folder
}

# within VALUE TRUTH PERCENT
within() {
    awk -v value="$1" -v truth="$2" -v percent="$3" 'BEGIN {
        if (value != "" && (value - truth) ^ 2 <= (truth * percent / 100) ^ 2) exit 0
        printf "%s is not within %s%% of %s\n", value, percent, truth; exit 1 }'
}

# eventually COMMAND...: retries for up to a minute, so that a busy machine fails no test.
eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "never came true: $*" >&2 && return 1; }
        sleep 0.05
    done
}

# exists PATTERN: some file matches the glob.
exists() {
    compgen -G "$1" >/dev/null
}

# cumulative FUNCTION TOP_ARGUMENTS...: the value below the function of that name, or 0.
cumulative() {
    heapsip top --json "${@:2}" | jq --arg name "$1" '[.rows[] | select(.function == $name) | .cumulative] | add // 0'
}

free_port() {
    "$PYTHON" -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

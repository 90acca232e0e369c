# For tests that listen or push. Load it after common. Everything here stays on loopback.
export PYTHONDONTWRITEBYTECODE=1 no_proxy='*'
export MIB=1048576

# in_background COMMAND...: teardown ends it. Sets STARTED to its process id.
in_background() {
    "$@" 3>&- &
    STARTED=$!
    echo "$STARTED" >>"$BATS_TEST_TMPDIR/started.pids"
}

teardown() {
    touch "$BATS_TEST_TMPDIR/end" # what the hosts of these tests await last
    if [[ -e $BATS_TEST_TMPDIR/started.pids ]]; then
        local pid
        for pid in $(jobs -p | grep -Fxf "$BATS_TEST_TMPDIR/started.pids"); do
            kill "$pid" 2>/dev/null || true
            wait "$pid" 2>/dev/null || true
        done
    fi
}

# start_mock NAME [OPTIONS]: see profile_server.py. Sets URL.
start_mock() {
    in_background "$PYTHON" "$ROOT/tests/support/profile_server.py" "$@" 2>"$1.errors"
    eventually test -s "$1.port"
    URL=http://127.0.0.1:$(<"$1.port")
    export URL
}

# Starts the mock `server` with the certificate that the new folder system/ trusts. other.crt is a stranger's.
start_tls_mock() {
    local name
    mkdir system
    for name in system/ca-certificates.crt other.crt; do
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=${name##*/}" -days 1 \
            -addext subjectAltName=IP:127.0.0.1 -keyout "$name.key" -out "$name" 2>/dev/null
    done
    openssl rehash system
    start_mock server --tls system/ca-certificates.crt{,.key}
}

# holds FILE FILTER: the jq filter is true of the array of the file's JSON values.
holds() {
    jq -es "$2" "$1" >/dev/null
}

# gives FILE FILTER EXPECTED: the same filter gives that value.
gives() {
    local actual
    actual=$(jq -cs "$2" "$1")
    [[ $actual == "$3" ]] || { echo "$2 gave $actual, not $3" && return 1; }
}

# lacks TEXT FILE...: none of the files holds the text, and all exist.
lacks() {
    local status=0
    grep -aF -- "$@" || status=$?
    ((status == 1))
}

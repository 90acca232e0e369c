#!/usr/bin/env bats
# `heapsip push` and a URL as a SOURCE, against the mock of tests/support/profile_server.py.
# shellcheck disable=SC2016,SC2154 # jq has variables, and bats sets stderr
load support/common
load support/net

PROCESS=out/api.20260101T000000Z.41.00000000000000aa

write_history() {
    "$PYTHON" "$ROOT/tests/support/heap_history.py" "$@"
}

three_moments() {
    write_history "$PROCESS" "$@" parse:500:100 parse:800:50,cache:70:70 parse:800:0,cache:200:200
}

@test "Pyroscope gets allocations as deltas and live bytes as levels" {
    three_moments
    start_mock server
    run -0 heapsip push --pyroscope "$URL" --label env=test --label 'zone=a b&c=d' "$PROCESS"
    [[ $output == "pushed 3 profiles of 1 process to Pyroscope at $URL" ]]
    gives server.log 'map([.status, .totals.alloc_space, .totals.inuse_space])' '[[200,500,100],[200,370,120],[200,130,200]]'
    gives server.log '.[1].labels' '{"service_name":"api","env":"test","pid":"41","zone":"a b&c=d"}'
    gives server.log 'map(.duration / 1e9 | round)' '[10,10,10]'
    lacks hunter2 server.log
}

@test "Parca gets levels of every type, without a duration" {
    three_moments
    start_mock server
    HEAPSIP_PARCA=$URL HEAPSIP_LABEL='job=shop, env = test' heapsip push out
    gives server.log 'map([.status, .totals.alloc_space, .totals.inuse_space])' '[[200,500,100],[200,870,120],[200,1000,200]]'
    gives server.log '.[0].labels' '{"__name__":"memory","env":"test","job":"shop","pid":"41"}'
}

@test "a web page with status 200, as Parca gives for a wrong path, is no acceptance" {
    three_moments
    start_mock server
    for lines in 1 100000; do
        echo "always page $lines" >server.answer
        run -1 heapsip push --parca "$URL/wrong" out
        [[ $output == *"answered with a web page"* && $output != *pushed* ]]
    done
}

@test "every process of a DIR is its own series, and peaks and damaged files are left out" {
    three_moments
    write_history out/worker.20260101T000000Z.42.00000000000000bb work:10:10 work:30:10 work:70:10
    cp "$PROCESS/00000001.periodic.pb.gz" "$PROCESS/00000004.peak.pb.gz"
    truncate -s 40 "$PROCESS/00000002.periodic.pb.gz"
    start_mock server
    run -0 heapsip push --pyroscope "$URL" out
    [[ $output == *00000002.periodic.pb.gz*skipped* ]]
    gives server.log 'group_by(.labels.pid) | map(map(.totals.alloc_space))' '[[500,500],[10,20,40]]'
}

@test "allocations that moved to another stack are not counted again" {
    write_history "$PROCESS" old:900:0,kept:100:10 '[other stacks]:950:0,kept:130:10' '[other stacks]:950:0,renamed:140:10'
    start_mock server
    heapsip push --pyroscope "$URL" out
    gives server.log 'map(.totals.alloc_space)' '[1000,80,10]'
    gives server.log '.[1].leaves | map_values(.alloc_space) | [.kept, .["[other stacks]"]]' '[30,50]'
}

@test "too many stacks for Pyroscope: the smallest merge, and each heap's totals stay" {
    write_history "$PROCESS" --crowd 17000 8 busy:90000000:0,leak:10:9000000
    start_mock server
    heapsip push --pyroscope "$URL" --parca "$URL" out
    gives server.log 'map([.status, .rows])' '[[200,16000],[200,17002]]'
    holds server.log '.[0].heaps == .[1].heaps and (.[0].leaves | .busy and .leak and .["[other stacks]"])'
}

@test "too many bytes for Pyroscope's burst, or for a proxy: the profile shrinks until it fits" {
    write_history "$PROCESS" --crowd 3000 1000 leak:10:9000000
    start_mock server --most-body 400000
    heapsip push --pyroscope "$URL" out
    holds server.log '(map(.status) | unique) == [200, 413] and (last | .leaves.leak and .rows > 100)'
    gives server.log 'last.totals | [.alloc_space, .inuse_space]' '[7498510,9030000]'
    start_mock direct
    heapsip push --pyroscope "$URL" out
    gives direct.log 'map([.status, .size > 1500000, .totals.inuse_space])' '[[200,true,9030000]]'
}

@test "a failed request is repeated exactly, after the pause that the server asks for" {
    three_moments
    printf '%s\n' 503 '429 2' cut >server.answer
    start_mock server
    heapsip push --pyroscope "$URL" out
    gives server.log 'map(.status)' '[503,429,200,200,200,200]'
    gives server.log '.[:4] | map(.digest) | unique | length' 1
    holds server.log '.[2].arrived - .[1].arrived >= 2'
    gives server.log '.[3:] | map(.totals.alloc_space) | add' 1000
}

@test "retries are bounded, and a refusal is not repeated" {
    three_moments
    echo always 500 >server.answer
    start_mock server
    run -1 heapsip push --pyroscope "$URL" out
    [[ $output == "heapsip: cannot push to Pyroscope at $URL: status 500: as scripted" ]]
    gives server.log length 6
    echo always 401 >server.answer
    run -1 heapsip push --parca "$URL" out
    [[ $output == *"status 401"*credentials ]]
    gives server.log length 7
}

@test "profiles too old for Pyroscope are left out, or moved to now" {
    three_moments --age 7200
    start_mock server
    run -1 heapsip push --pyroscope "$URL" out
    [[ $output == *"left out 3"*--as-now ]]
    gives server.log length 0
    heapsip push --pyroscope "$URL" --as-now out
    gives server.log 'map(.status)' '[200,200,200]'
    heapsip push --parca "$URL" --max-age 7215 out
    holds server.log '.[3:] | length < 3'
}

@test "a server's URL may have a prefix, a trailing slash or the endpoint's own path" {
    write_history "$PROCESS" parse:500:100
    start_mock server --prefix /profiles
    for ending in '' / /ingest; do
        heapsip push --pyroscope "$URL/profiles$ending" out
    done
    heapsip push --parca "HTTP${URL#http}/profiles/api/profiles/writeraw" out
    gives server.log 'map(.status)' '[200,200,200,200]'
}

@test "credentials and the tenant come from a file, a variable or the URL" {
    write_history "$PROCESS" parse:500:100
    start_mock server
    printf '\xef\xbb\xbfuser:pa ss\r\n\r\n' >basic
    echo team-a >tenant
    heapsip push --pyroscope "$URL" --pyroscope-auth-file basic --tenant-file tenant --parca "$URL" out
    HEAPSIP_PARCA_AUTH=token HEAPSIP_TENANT=team-b heapsip push --parca "$URL" out
    echo bearer a:b >bearer
    HEAPSIP_PARCA_AUTH=other heapsip push --parca "$URL" --parca-auth-file bearer out
    heapsip push --pyroscope "http://user:pa%20ss@${URL#http://}" out
    gives server.log 'map(.authorization)' \
        '["Basic dXNlcjpwYSBzcw==",null,"Bearer token","Bearer a:b","Basic dXNlcjpwYSBzcw=="]'
    gives server.log 'map(.tenant)' '["team-a","team-a","team-b",null,null]'
}

@test "credentials show neither in ps nor in a message, even if the server repeats them" {
    write_history "$PROCESS" parse:500:100
    printf '%s\n' hang echo >server.answer
    start_mock server
    in_background heapsip push "--pyroscope=http://user:s3cret@${URL#http://}" out
    eventually holds server.log 'length == 1'
    grep -qa -- "--pyroscope=$URL" "/proc/$STARTED/cmdline"
    lacks s3cret "/proc/$STARTED/cmdline"

    HEAPSIP_PARCA_AUTH=s3cret run -1 heapsip push --parca "$URL" out
    [[ $output == *'status 400: \x1b[31mcannot use'* && $output != *s3cret* ]]
    for url in user:s3cret@localhost http://user:s3cret/x@localhost:1 'http://user:s3cret x@localhost:1' http://u:s3cret@; do
        run -2 heapsip push --parca "$url" out
        [[ $output != *s3cret* ]]
    done
    run -2 heapsip push --parka=http://user:s3cret@localhost out
    [[ $output != *s3cret* ]]
}

@test "TLS is verified, by authority and by name" {
    write_history "$PROCESS" parse:500:100
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 1 \
        -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem 2>/dev/null
    start_mock server --tls certificate.pem key.pem
    port=$(<server.port)
    run -1 heapsip push --pyroscope "https://127.0.0.1:$port" out
    [[ $output == *certificate* ]]
    run -1 heapsip push --pyroscope "https://localhost:$port" --ca-file certificate.pem out
    [[ $output == *certificate* ]]
    gives server.log length 0
    heapsip push --pyroscope "https://127.0.0.1:$port" --ca-file certificate.pem out
    gives server.log 'map(.status)' '[200]'
}

@test "with --ca-file, the system's certificates are not trusted" {
    write_history "$PROCESS" parse:500:100
    start_tls_mock
    push=(unshare --mount sh -c 'mount --bind system /etc/ssl/certs && exec "$@"' -
        heapsip push --pyroscope "https://127.0.0.1:$(<server.port)" out)
    run -1 "${push[@]}" --ca-file other.crt
    [[ $output == *certificate* ]]
    "${push[@]}"
    gives server.log 'map(.status)' '[200]'
}

@test "a file named with .. is the one that other programs would open, also behind a link" {
    write_history "$PROCESS" parse:500:100
    start_mock server
    mkdir -p releases/5
    ln -s releases/5 current
    echo token >releases/secret
    cd current
    heapsip push --pyroscope "$URL" --pyroscope-auth-file ../secret --ca-file ../secret ../../out
    HEAPSIP_TENANT_FILE=../secret heapsip push --pyroscope "$URL" ../../out
    gives ../../server.log 'map(.status)' '[200,200]'
}

@test "a proxy is used, but not for loopback" {
    write_history "$PROCESS" parse:500:100
    start_mock proxy
    export http_proxy=$URL no_proxy='' NO_PROXY=''
    start_mock server
    heapsip push --pyroscope "$URL" --parca http://parca.invalid out
    gives server.log length 1
    gives proxy.log 'map(.path)' '["http://parca.invalid/api/profiles/writeraw"]'
}

@test "wrong usage gives status 2 and says what is wrong" {
    write_history "$PROCESS" parse:500:100
    start_mock server
    printf 'one\ntwo\n' >lines
    touch empty
    truncate -s 1G long
    mkfifo pipe
    echo team | iconv -t UTF-16 >wide
    while IFS='|' read -r option expected; do
        run -2 heapsip push --parca "$URL" "$option" out
        [[ $output == *"$expected"* ]]
    done <<'END'
--parca=|say where to push
--parca=localhost:7070|not a valid http
--pyroscope=http://localhost:1/ingest?name=x|without a query
--label=env|not NAME=VALUE
--label=my-key=1|the name `my-key`
--label=__name__=x|the name `__name__`
--label=env=a}|without braces
--parca-auth-file=missing|missing: No such file
--parca-auth-file=lines|must be one line
--tenant-file=empty|is empty
--tenant-file=long|is longer than
--tenant-file=pipe|must be a regular file
--tenant-file=wide|is not UTF-8
--ca-file=missing|missing: No such file
--max-age=soon|not a time
END
    mkdir nothing
    run -1 heapsip push --parca "$URL" nothing
    [[ $output == *"nothing: holds no"* ]]
    gives server.log length 0
}

@test "a SOURCE may be a URL, whose credentials are sent and never shown" {
    write_history "$PROCESS" parse:500:100
    mkdir -p debug/pprof
    cp "$PROCESS"/*.final.pb.gz debug/pprof/heap
    start_mock server
    heapsip top --json "http://user:s3cret@${URL#http://}" >top.json
    gives top.json '.[0].total' 100
    gives server.log '.[0] | [.path, .authorization]' '["/debug/pprof/heap","Basic dXNlcjpzM2NyZXQ="]'
    heapsip flamegraph "http://user:s3cret@${URL#http://}" -o graph.svg
    lacks s3cret top.json graph.svg
    run -1 heapsip top "http://user:s3cret@${URL#http://}/missing"
    [[ $output == "heapsip: $URL/missing: status 404"* ]]
    truncate -s 300M huge
    run -1 heapsip top "$URL/huge"
    [[ $output == *"larger than the limit"* ]]
}

#!/usr/bin/env bats
# Names for stripped programs, added when their profiles are read. The only debuginfod servers are our own, on loopback.
# shellcheck disable=SC2016,SC2154 # jq has variables, and bats sets stderr
load support/common
load support/net

SOURCE=$ROOT/tests/programs/symbols_orders.c

# build_stripped FLAGS...: leaves ./shop, and its debug file as symbols/deep/any-name.
build_stripped() {
    mkdir -p symbols/deep
    gcc -O2 -g -fno-builtin "$@" -o whole "$SOURCE"
    objcopy --only-keep-debug whole symbols/deep/any-name
    strip -o shop whole
}

record() {
    rm -rf out
    heapsip run -q --every 100ms --sample-bytes 4096 --out out -- ./shop
}

# One recording, whose program is then deleted, as on another machine.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return 1
    build_stripped
    record
    mv shop stripped
}

setup() {
    enter_scratch_folder
    cp -r "$BATS_FILE_TMPDIR"/* .
    BUILD_ID=$(readelf -n whole | awk '/Build ID/ { print $3 }')
    unset DEBUGINFOD_URLS
    export DEBUGINFOD_CACHE_PATH=$PWD/cache
}

# leaves ARGUMENTS...: the functions that hold a megabyte or more themselves.
leaves() {
    heapsip top --json "$@" | jq -r '[.rows[] | select(.flat > 1e6) | .function] | join(" ")'
}

start_of() {
    printf 'shop+0x%x' "0x$(nm whole | awk -v name="$1" '$3 == name { print $1 }')"
}

# debuginfod listens on every interface, so it gets a network that has only loopback. What follows joins it there.
start_debuginfod() {
    in_background unshare --net sh -c 'ip link set lo up && touch isolated && exec debuginfod -d :memory: -F "$1"' - "$1" \
        2>server.log
    SERVER=$STARTED
    eventually test -e isolated
    exec {network}<"/proc/$SERVER/ns/net"
    mkdir bin
    for program in heapsip curl; do
        printf '#!/bin/sh\nexec nsenter --net=/dev/fd/%d "%s" "$@"\n' "$network" "$(command -v $program)" >bin/$program
    done
    chmod +x bin/*
    PATH=$PWD/bin:$PATH
    export DEBUGINFOD_URLS=http://127.0.0.1:8002
    eventually curl -fso /dev/null "$DEBUGINFOD_URLS/buildid/$BUILD_ID/debuginfo"
}

@test "without symbols, the calls of one function are one row, and a note gives the next command" {
    [ "$(leaves out)" = "$(start_of serve)" ]
    for command in top leaks "diff out" "convert -o a.folded"; do
        read -ra words <<<"$command"
        run -0 heapsip "${words[@]}" out
        [ "$(grep -c "/shop (build id $BUILD_ID).*\`heapsip $command out --symbols DIR\`" <<<"$output")" = 1 ]
    done
    run -0 heapsip top out --symbols symbols
    [[ $output != *"Names are missing"* ]]
}

@test "no note asks for the names of a stray sample, or of an interpreter's start-up" {
    HEAPSIP_SEED=2 heapsip run -q --sample-bytes 40M --out few -- ./stripped
    heapsip top --json few >few.json # this seed gives two samples
    holds few.json '.[0] | (.total >= 3 * 40 * 1048576) == any(.notes[]; startswith("Names are missing"))'
    heapsip run -q --sample-bytes 16K --out script -- /usr/bin/ruby -e 'KEPT = "x" * 40_000_000; exit!(0)'
    run -0 heapsip top script
    [[ $output == *libruby*+0x* && $output != *"Names are missing"* ]]
}

@test "every reading command takes names, lines and inlined calls from --symbols" {
    line=$(grep -n 'LINE remember_order' "$SOURCE" | cut -d: -f1)
    heapsip top --json --symbols symbols out >top.json
    gives top.json '.[0].rows[0] | [.function, .file, .line]' "[\"remember_order\",\"$SOURCE\",$line]"
    [ "$(cumulative serve --symbols symbols out)" -gt 45000000 ]
    [ "$(HEAPSIP_SYMBOLS=.:symbols leaves --focus '^serve$' out)" = remember_order ]
    heapsip leaks --json --symbols symbols out >leaks.json
    holds leaks.json '.[0] | (.leaks + .others)[0].stack | index("serve")'
    heapsip diff --symbols symbols out/*/00000002.* out | grep -q symbols_orders.c
    heapsip flamegraph --symbols symbols out -o graph.svg
    heapsip report --symbols symbols out -o report.html
    grep -q remember_order graph.svg
    grep -q remember_order report.html
    start_mock server
    run -0 heapsip push --pyroscope "$URL" out
    [ "$(grep -c "Names are missing.*$BUILD_ID" <<<"$output")" = 1 ]
    run -0 heapsip push --symbols symbols --pyroscope "$URL" out
    [[ $output != *"Names are missing"* ]]
}

@test "convert writes the names in, and a history opens each file once" {
    heapsip convert --symbols symbols out -o named.pb.gz
    strace -fo history.calls -e trace=open,openat heapsip leaks --symbols symbols out
    strace -fo single.calls -e trace=open,openat heapsip top --symbols symbols out/*/*.final.pb.gz
    [ "$(grep -c any-name history.calls)" = "$(grep -c any-name single.calls)" ]
    rm -r symbols whole
    [ "$(leaves named.pb.gz)" = remember_order ]
    go tool pprof -raw named.pb.gz | grep -qF "/shop $BUILD_ID [FN][FL][LN][IN]"
}

@test "another build is never used, and a folder that is not there is an error" {
    build_stripped -DNEXT_RELEASE
    [[ $(leaves --symbols symbols out) == shop+0x* ]]
    run -1 heapsip top --symbols nowhere out
    [[ $output == *"--symbols nowhere: No such file"* ]]
}

@test "go tool pprof names our profile from the binary, wherever the linker put its code" {
    for options in -fuse-ld=bfd "-fuse-ld=gold -no-pie" -Wl,-z,noseparate-code -Wl,-Ttext=0x20000; do
        read -ra words <<<"$options"
        build_stripped "${words[@]}"
        record
        go tool pprof -top whole out/*/*.final.pb.gz | grep -E '100%.* (serve|remember_order)'
        [ "$(leaves --symbols symbols out)" = remember_order ]
    done
}

@test "a debug file that is put beside the program later is found with no option" {
    cp symbols/deep/any-name shop.debug
    objcopy --add-gnu-debuglink=shop.debug stripped shop
    mv shop.debug later.debug
    record
    [ "$(leaves out)" = "$(start_of serve)" ]
    mv later.debug shop.debug
    [ "$(leaves out)" = remember_order ]
}

@test "holders names the variable of a stripped program" {
    in_background ./stripped ready
    eventually test -e ready
    heapsip holders --json "$STARTED" >bare.json
    heapsip holders --json --symbols symbols "$STARTED" >named.json
    lacks '"orders' bare.json
    grep -q '"orders' named.json
}

@test "debuginfod gives names, which then come from its cache" {
    start_debuginfod symbols
    [ "$(leaves out)" = remember_order ]
    kill "$SERVER" && wait "$SERVER"
    run --separate-stderr -0 leaves out
    [[ $output == remember_order && $stderr != *debuginfod* ]]
}

@test "the collector never asks debuginfod, also not for a scrape" {
    start_debuginfod symbols
    port=8003
    in_background heapsip run -q --every 100ms --listen "127.0.0.1:$port" --out live -- ./stripped ready
    eventually test -e ready
    for route in metrics debug/pprof/heap; do
        curl -fso /dev/null "http://127.0.0.1:$port/$route"
    done
    kill "$STARTED"
    wait "$STARTED" || true
    [[ ! -e cache && $(grep -c "/buildid/.* 200 " server.log) == 1 ]]
    [ "$(leaves live)" = remember_order ]
}

@test "a server that is silent, or never accepts, costs one time limit and leaves no mark in the cache" {
    for waiting in 0 3; do
        in_background "$PYTHON" -c 'import signal, socket, sys
server = socket.create_server(("127.0.0.1", 0), backlog=0)
others = [socket.socket() for _ in range(int(sys.argv[1]))]
for other in others:
    other.setblocking(False)
    other.connect_ex(server.getsockname())
print(server.getsockname()[1], flush=True)
signal.pause()' $waiting >port$waiting
        eventually test -s port$waiting
        DEBUGINFOD_URLS=http://127.0.0.1:$(<port$waiting) DEBUGINFOD_TIMEOUT=1 run -0 timeout 60 heapsip leaks out
        [ "$(grep -c 'debuginfod gave no symbols for .*/shop.*DEBUGINFOD_TIMEOUT' <<<"$output")" = 1 ]
        [[ $output == *"Names are missing"* && ! -e cache/$BUILD_ID/debuginfo ]]
    done
}

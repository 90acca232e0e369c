#!/usr/bin/env bats
# The files of examples/: validated where a packaged tool can, and their heapsip commands run in a scratch folder.
load support/common
load support/net

setup() {
    enter_scratch_folder
    PORT=$(free_port)
}

# localised FILE: the example, with its paths in the scratch folder and its port on loopback.
localised() {
    sed -E -e "s#(/profiles|/ledgers|/secret)#$PWD&#g; s#/heapsip/libheapsip.so#$LIBRARY#" \
        -e "s#\":6060\"#$PORT#" "$ROOT/examples/$1"
}

serves_the_heap() {
    HEAPSIP_SOURCE_AUTH=${1:-} heapsip top "http://127.0.0.1:$PORT" 2>/dev/null | grep -q hold_blocks
}

@test "the alert fires for a limit under six hours away, and for no other" {
    promtool check config "$ROOT/examples/prometheus/prometheus.yml"
    promtool test rules "$ROOT/tests/support/alerts_test.yml"
    # Its test feeds it series by name, so those names must be ours.
    in_background heapsip collect --stay --ledgers ledgers --listen "$PORT"
    eventually curl -fs -o metrics "127.0.0.1:$PORT/metrics"
    grep -oP 'heapsip_\w+' "$ROOT/examples/prometheus/alerts.yml" | xargs -I NAME grep -c '^# TYPE NAME ' metrics
}

@test "systemd accepts the drop-in and heapsip.service" {
    mkdir -p units/server.service.d
    printf '[Service]\nExecStart=/bin/true\n' >units/server.service
    sed 's/^#\([A-Z][A-Za-z]*=\)/\1/' "$ROOT/examples/systemd/heapsip.conf" >units/server.service.d/heapsip.conf
    sed "s#^ExecStart=#&$BUILD/bin/#" "$ROOT/packaging/heapsip.service" >units/heapsip.service
    run -0 systemd-analyze verify --man=no units/{server,heapsip}.service
    [[ $output != *heapsip* && $output != *server.service* ]]
}

@test "the Dockerfile's entry point works" {
    read -ra entry < <(localised docker/Dockerfile | sed -n 's/^ENTRYPOINT //p' | tr -d '[]",')
    HEAPSIP_LEDGERS=ledgers in_background "${entry[@]}" "$PROGRAMS/staged_heap" hold=32 await=end
    eventually serves_the_heap
    touch end
    wait "$STARTED"
    exists 'profiles/*/*.final.pb.gz'
}

@test "the sidecar's command and variables work" {
    mkdir -m 2777 ledgers profiles secret # as Kubernetes makes its volumes
    echo s3cret >secret/token
    localised kubernetes/sidecar.yaml >pod.yaml
    read -ra sidecar < <(sed -n 's/.*command: \(\[heapsip.*\)/\1/p' pod.yaml | tr -d '[]",')
    mapfile -t variables < <(sed -n 's/.*{name: \([A-Z_]*\), value: \(.*\)}/\1=\2/p' pod.yaml)
    in_background env "${variables[@]:0:2}" "${sidecar[@]}"
    in_background env "${variables[@]:2}" "$PROGRAMS/staged_heap" hold=32 await=end
    eventually serves_the_heap s3cret
    kill -KILL "$STARTED"
    eventually exists 'profiles/heapsip/*/*.final.pb.gz'
}

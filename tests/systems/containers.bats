#!/usr/bin/env bats
# The recipes of examples/ under podman, with cgroup v2 and overlayfs. The functions of this file run in the machine.
load ../support/common
load ../support/systems
load ../support/machine
load ../support/portable

# shellcheck disable=SC2034
MACHINE_FUNCTIONS=(start_container holds_at exit_status)

# copy_with_libraries ROOT FILE...: to the same paths below ROOT.
copy_with_libraries() {
    ldd "${@:2}" | grep -oP '/\S+(?=:$| \()' | sort -u | xargs cp -L --parents -t "$1"
}

# The machine has no registry, so the image is made here, with the tarball where the Dockerfile puts it. Its other
# settings are the Dockerfile's.
write_image() {
    local image=$BATS_FILE_TMPDIR/image
    unpack_portable x86_64 "$image/usr/local"
    copy_with_libraries "$image" /bin/cp "$PROGRAMS/puppet"
    install -D -t "$image/usr/bin" "$PROGRAMS/puppet"
    tar -cf "$1" -C "$image" --exclude=".$BUILD" .
}

import_image() {
    mapfile -t settings < <(grep -E '^(VOLUME|EXPOSE|ENTRYPOINT) ' /examples/docker/Dockerfile)
    podman import --quiet --change 'ENV PATH=/usr/local/bin:/usr/bin:/bin' "${settings[@]/#/--change=}" /image.tar heapsip
}

setup_file() {
    local files=$BATS_FILE_TMPDIR/files
    install -D -t "$files/usr/bin" "$BUILD/bin/heapsip"
    cp -R "$ROOT/examples" "$files"
    # The default manager asks systemd through D-Bus, whose time limits an emulated machine can miss.
    install -D <(printf '[engine]\ncgroup_manager = "cgroupfs"\n') "$files/etc/containers/containers.conf"
    write_image "$files/image.tar"
    start_machine "$(systemd_root)" "$files" qemu-system-x86_64
    in_machine import_image
}

teardown_file() {
    stop_machine
}

# start_container NAME OPTION... heapsip COMMAND...: its profiles go to ./profiles.
start_container() {
    mkdir -p profiles
    podman run --detach --replace --network host --volume "$PWD/profiles:/profiles" --env HEAPSIP_SAMPLE_BYTES=1K \
        --env HEAPSIP_EVERY=1s --name "$@"
}

# holds_at SOURCE BYTES
holds_at() {
    [[ $(cumulative hold "$1") == "$2" ]]
}

exit_status() {
    podman wait "$1"
}

as_first_process() {
    start_container first heapsip puppet hold 3 delegate hold 4 await /never
    eventually holds_at http://127.0.0.1:6060 10000000
    podman stop --time 300 first
    [[ $(exit_status first) == 143 ]]
    # The child got no signal, and ended only with the container.
    held=$(for final in profiles/*/*.final.pb.gz; do cumulative hold "$final"; done | sort | xargs)
    [[ $held == '3000000 7000000' ]]
}

# bats test_tags=ci
@test "as PID 1, run serves the heap, passes on a stop, and writes each process's final profile" {
    in_machine as_first_process
}

a_kill_and_a_restart() {
    start_container killed --env HEAPSIP_LEDGERS=/ledgers heapsip puppet hold 7 await /profiles/go
    eventually exists 'profiles/*/00000003.periodic.pb.gz'
    [[ $(stat --file-system --format %T "$(podman mount killed)/ledgers") == overlayfs ]]
    podman kill killed
    [[ $(exit_status killed) == 137 ]]
    fails exists 'profiles/*/*.final.pb.gz'
    killed=$(echo profiles/*)
    podman start killed
    eventually exists "$killed/*.final.pb.gz"
    holds_at "$killed"/*.final.pb.gz 7000000
    touch profiles/go
    [[ $(exit_status killed) == 0 && $(find profiles -name '*.final.pb.gz' | wc -l) == 2 ]]
}

# bats test_tags=ci
@test "ledgers on overlayfs give a history, and after a kill of the container its restart writes the final profile" {
    in_machine a_kill_and_a_restart
}

running_out_of_memory() {
    start_container hungry --memory 64m --memory-swap 64m --cgroup-conf memory.oom.group=1 \
        --volume "$(mktemp -dp /dev/shm):/ledgers" --env HEAPSIP_LEDGERS=/ledgers \
        heapsip puppet await /profiles/go fill 500
    eventually exists 'profiles/*/*.periodic.pb.gz'
    killed=$(echo profiles/*)
    [[ $(heapsip leaks --json "$killed" | jq .memory_limit) == $((64 << 20)) ]]
    touch profiles/go
    [[ $(exit_status hungry) == 137 ]]
    rm profiles/go
    podman start hungry
    eventually exists "$killed/*.final.pb.gz"
    within "$(cumulative fill "$killed"/*.final.pb.gz)" 55000000 25
    podman kill hungry
}

@test "with ledgers on a volume in memory, the restart after an out-of-memory kill of all writes the final profile" {
    in_machine running_out_of_memory
}

# podman 4.3 does not know Kubernetes's sidecars, which are init containers that keep running, nor fsGroup. So the
# collector becomes an ordinary container, and the pod gets the machine's network. It fails on a secret, so that becomes
# a folder, and its pods need systemd's cgroup manager.
a_sidecar() {
    systemctl start dbus
    mkdir secret
    echo s3cret >secret/token
    sed -e '/^  containers:/d; /restartPolicy: Always\|[pP]orts\?:/d; s/^    - name: collector/  containers:\n&/' \
        -e 's/^spec:/&\n  hostNetwork: true\n  restartPolicy: Never/; s/image: heapsip/image: localhost\/heapsip/' \
        -e 's/image: your-server/image: localhost\/heapsip\n      command: [puppet, hold, "7", await, \/never]/' \
        -e 's/^      env:/&\n        - {name: HEAPSIP_SAMPLE_BYTES, value: 1K}/' \
        -e "s#secret: {.*}}#hostPath: {path: $PWD/secret}}#" /examples/kubernetes/sidecar.yaml |
        podman --cgroup-manager systemd kube play -
    export HEAPSIP_SOURCE_AUTH=s3cret
    eventually holds_at http://127.0.0.1:6060 7000000
    mapfile -t pids < <(podman inspect --format '{{.State.Pid}}' server-{collector,server})
    [[ $(readlink "/proc/${pids[0]}/ns/cgroup") != "$(readlink "/proc/${pids[1]}/ns/cgroup")" ]]
    profiles=/proc/${pids[0]}/root/profiles/heapsip
    podman kill server-server
    eventually exists "$profiles/*/*.final.pb.gz"
    holds_at "$profiles"/*/*.final.pb.gz 7000000
    [[ $(heapsip leaks --json "$profiles" | jq .memory_limit) == $((1 << 30)) ]]
    podman start server-server
    eventually holds_at http://127.0.0.1:6060 7000000
    podman pod kill server
}

@test "a sidecar in its own cgroup namespace knows the limit, and serves a kill and a restart" {
    in_machine a_sidecar
}

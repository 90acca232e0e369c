#!/usr/bin/env bats
# Builds examples/docker/Dockerfile with buildah, which is podman's builder. A minimal Debian root stands in for the
# registry's debian:12-slim. containers.bats runs the image's entry point under podman.
load ../support/common
load ../support/portable
load ../support/systems

builder() {
    BUILDAH_ISOLATION=chroot buildah --root "$PWD/storage" --runroot "$PWD/state" --storage-driver vfs "$@"
}

# works_on BASE COMMAND...: with the folder BASE as its base image, it records COMMAND, which takes 20 MB.
works_on() {
    base=$(builder from scratch)
    builder add --quiet "$base" "$1" /
    builder commit --quiet --rm "$base" docker.io/library/debian:12-slim
    install -D -t context/build "$(portable_tarball x86_64)"
    builder build --pull-never --network host --file "$ROOT/examples/docker/Dockerfile" --tag heapsip context

    mapfile -t entry < <(builder inspect --type image heapsip | jq -r '.OCIv1.config.Entrypoint[]')
    # Without namespaces, buildah lets the image's VOLUME hide a folder that is mounted there.
    entry=("${entry[@]/#\/profiles//mounted}")
    mkdir profiles
    builder run --network host --volume "$PWD/profiles:/mounted" "$(builder from --pull-never heapsip)" \
        "${entry[@]/#:6060/$(free_port)}" "${@:2}"
    within "$(heapsip top --json profiles/*/*.peak.pb.gz | jq .total)" 20000000 10
}

@test "the Dockerfile builds, and its image profiles a command and can listen" {
    works_on "$(debian_root bookworm --variant=apt)" dd if=/dev/zero of=/dev/null bs=20MB count=1
}

@test "so it does on a base that has only musl" {
    install -D -t musl/lib /lib/ld-musl-x86_64.so.1
    printf '#include <stdlib.h>\nint main(void) { free(malloc(20000000)); }\n' | musl-gcc -fno-builtin -x c -o musl/take -
    works_on "$PWD/musl" /take
}

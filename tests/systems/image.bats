#!/usr/bin/env bats
# Builds examples/docker/Dockerfile with buildah, which is podman's builder. A minimal Debian root stands in for the
# registry's debian:12-slim. containers.bats runs the image's entry point under podman.
load ../support/common
load ../support/systems

builder() {
    BUILDAH_ISOLATION=chroot buildah --root "$PWD/storage" --runroot "$PWD/state" --storage-driver vfs "$@"
}

@test "the Dockerfile builds, and its image profiles a command and can listen" {
    base=$(builder from scratch)
    builder add --quiet "$base" "$(debian_root bookworm --variant=apt)" /
    builder commit --quiet --rm "$base" docker.io/library/debian:12-slim
    (cd "$ROOT" && packaging/write-tarball "$BATS_TEST_TMPDIR/source.tar.gz")
    tar -xf source.tar.gz
    builder build --pull-never --network host --file source/examples/docker/Dockerfile --tag heapsip source

    mapfile -t entry < <(builder inspect --type image heapsip | jq -r '.OCIv1.config.Entrypoint[]')
    mkdir profiles
    builder run --network host --volume "$PWD/profiles:/profiles" "$(builder from --pull-never heapsip)" \
        "${entry[@]/#:6060/$(free_port)}" dd if=/dev/zero of=/dev/null bs=20MB count=1
    within "$(heapsip top --json profiles/dd.*/*.peak.pb.gz | jq .total)" 20000000 10
}

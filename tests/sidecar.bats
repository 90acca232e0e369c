#!/usr/bin/env bats
# A sidecar and its application, each in a cgroup namespace with a mount of its own, as a container runtime sets them up.
# shellcheck disable=SC2016,SC2154 # The inner shell expands its script; the helpers set cgroup and pid.
load support/common
load support/collector
load support/cgroup

@test "a sidecar knows the memory limit of a process outside its cgroup namespace" {
    make_cgroup $((200 << 20))
    mkdir "$cgroup"/{application,sidecar}
    [[ ! -e $cgroup/cgroup.subtree_control ]] || echo +memory >"$cgroup/cgroup.subtree_control"
    echo $((100 << 20)) >"$(compgen -G "$cgroup/application/memory.*" | grep -E 'memory.(max|limit_in_bytes)$')"
    [[ -e $cgroup/memory.max ]] && type=cgroup2 || type='cgroup -o memory'
    own_mount="umount -l /sys/fs/cgroup && mount -t $type none /sys/fs/cgroup"' && exec "$@"'
    contained=('echo $$ >"$0/cgroup.procs" && exec "$@"' unshare --cgroup --mount sh -c "$own_mount" sh)

    start sh -c "${contained[0]}" "$cgroup/sidecar" "${contained[@]:1}" heapsip collect
    sidecar=$pid
    start sh -c "${contained[0]}" "$cgroup/application" "${contained[@]:1}" \
        env LD_PRELOAD="$LIBRARY" HEAPSIP_COLLECTOR=none HEAPSIP_EVERY=100ms puppet hold 7 await go
    eventually exists 'out/*/*.periodic.pb.gz'
    touch go
    wait "$pid" "$sidecar"
    eventually rmdir "$cgroup"/{application,sidecar}
    [[ $(fact memory_limit out/*/*.final.pb.gz) == $((100 << 20)) ]]
    # The application's mount has gone with it, so whether it was killed for lack of memory is unknown.
    [[ -z $(fact oom_kills out/*/*.final.pb.gz) ]]
}

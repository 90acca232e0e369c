#!/usr/bin/env bats
# heapsip.service and the drop-in, as `make install` leaves them, under a real systemd with cgroup v2.
# The functions of this file run in the machine.
# shellcheck disable=SC2016 # eval and systemd expand what is in single quotes.
load ../support/common
load ../support/systems
load ../support/machine

# shellcheck disable=SC2034
MACHINE_FUNCTIONS=(unit property is has_said has_final collectors story)

setup_file() {
    local files=$BATS_FILE_TMPDIR/files
    env -u MAKEFLAGS make -s -C "$ROOT" install BUILD="$BUILD" DESTDIR="$files" PREFIX=/usr
    install -D -t "$files/usr/local/bin" "$PROGRAMS/puppet" "$PROGRAMS/service"
    # A drop-in for NAME-.service applies to each unit whose name starts with NAME-.
    for name in profiled- nginx redis-server memcached; do
        install -D -m 644 -t "$files/etc/systemd/system/$name.service.d" \
            "$files/usr/share/doc/heapsip/examples/systemd/heapsip.conf"
    done
    install -D -m 644 -t "$files/etc/systemd/system/old-.service.d" "$BATS_TEST_DIRNAME/released-drop-in.conf"
    start_machine "$(systemd_root)" "$files" qemu-system-x86_64
}

teardown_file() {
    stop_machine
}

# unit NAME SETTING...: makes a service, whose output goes to /run/NAME.said.
unit() {
    printf '%s\n' '[Service]' "StandardOutput=append:/run/$1.said" "${@:2}" >"/run/systemd/system/$1.service"
}

property() {
    systemctl show --value --property "$2" "$1"
}

# is UNIT PROPERTY VALUE
is() {
    [[ $(property "$1" "$2") == "$3" ]]
}

# has_said UNIT WORD COUNT
has_said() {
    (($(grep -c "^$2" "/run/$1.said") == $3))
}

# has_final UNIT PROGRAM BYTES [COUNT]: that many of its final profiles hold about that much.
has_final() {
    local file found=0
    for file in /var/lib/heapsip/"$1/$2".*/*.final.pb.gz; do
        [[ -e $file ]] && within "$(cumulative hold "$file")" "$3" 1 && found=$((found + 1))
    done
    ((found == ${4:-1}))
}

collectors() {
    cat /sys/fs/cgroup/system.slice/heapsip.service/cgroup.procs
}

# story UNIT: starts, reloads, crashes and stops it, and prints all that it and systemd could observe.
story() {
    local main
    systemctl start "$1"
    eventually has_said "$1" ready 1
    main=$(property "$1" MainPID)
    grep -qx "ready $main" "/run/$1.said"
    [[ $(<"/sys/fs/cgroup/system.slice/$1.service/cgroup.procs") == "$main" ]]
    grep -zvE '^(HEAPSIP_|LD_PRELOAD|INVOCATION_ID|SYSTEMD_EXEC_PID|JOURNAL_)' "/proc/$main/environ" | tr '\0' '\n'
    ls "/proc/$main/fd"
    grep -E '^(Threads|Sig(Blk|Ign|Cgt)|Umask|Seccomp|CapEff)' "/proc/$main/status"
    grep -c . "/proc/$main/mountinfo"
    systemctl reload "$1"
    eventually has_said "$1" "reloaded $main" 1
    kill -SEGV "$main"
    eventually has_said "$1" ready 2
    eventually is "$1" ActiveState active
    systemctl show --property NRestarts,SubState "$1"
    systemctl stop "$1"
    systemctl show --property Result,ActiveState "$1"
    sed 's/ [0-9]*$//' "/run/$1.said"
}

# is_unchanged TYPE LABEL SETTING...: the unit tells the same story with and without the drop-in.
is_unchanged() {
    for variant in plain profiled; do
        unit "$variant-$2" "Type=$1" "ExecStart=/usr/local/bin/service $1" 'ExecReload=kill -HUP $MAINPID' \
            Restart=on-failure LimitCORE=0 "StateDirectory=$2" "${@:3}"
        story "$variant-$2" >$variant
        sed -i "s/$variant-//" $variant # a dynamic user has the name of its unit
    done
    diff plain profiled
    grep -x "STATE_DIRECTORY=/var/lib/$2" profiled
    grep -x NRestarts=1 profiled
    grep -x Result=success profiled
    eventually has_final "profiled-$2" service 10000000 2
}

HARDENING=(DynamicUser=yes CapabilityBoundingSet= LockPersonality=yes MemoryDenyWriteExecute=yes PrivateDevices=yes
    PrivateIPC=yes PrivateNetwork=yes PrivateUsers=yes ProcSubset=pid ProtectControlGroups=yes ProtectHome=yes
    ProtectKernelTunables=yes ProtectProc=invisible RestrictAddressFamilies=AF_UNIX RestrictNamespaces=yes
    SystemCallFilter=@system-service 'SystemCallFilter=~@privileged @resources' UMask=0777)

a_short_oneshot() {
    unit profiled-oneshot Type=oneshot 'ExecStart=/usr/local/bin/service oneshot' User=daemon
    unit profiled-dynamic Type=oneshot 'ExecStart=/usr/local/bin/puppet hold 7 sleep 500 quit 3' DynamicUser=yes \
        Environment=HEAPSIP_SAMPLE_BYTES=1K
    is heapsip ActiveState inactive
    fails systemctl start profiled-dynamic
    is profiled-dynamic ExecMainStatus 3
    systemctl start profiled-oneshot
    eventually has_final profiled-oneshot service 10000000
    eventually has_final profiled-dynamic puppet 7000000
    # Nothing is left of a unit that has ended.
    eventually eval '[[ $(collectors) == "$(property heapsip MainPID)" && -z $(find /dev/shm -mindepth 2) ]]'
}

# bats test_tags=ci
@test "oneshot units start the collector, keep their status and leave profiles" {
    in_machine a_short_oneshot
}

@test "a simple unit observes no change" {
    in_machine is_unchanged simple simple
}

# bats test_tags=ci
@test "a forking unit keeps its main process, its reload and its restart" {
    in_machine is_unchanged forking forking
}

# bats test_tags=ci
@test "a hardened notify unit with a dynamic user observes no change" {
    in_machine is_unchanged notify hardened "${HARDENING[@]}"
}

@test "ExecStartPre works with SendSIGKILL=no, and as root beside another user" {
    in_machine is_unchanged simple prepared SendSIGKILL=no User=daemon ExecStartPre=/bin/true ExecStartPre=+/bin/true
}

an_out_of_memory_kill() {
    unit profiled-hungry 'ExecStart=/usr/local/bin/puppet hold 7 await /run/feed fill 500' MemoryMax=64M \
        MemorySwapMax=0 OOMPolicy=kill 'Environment=HEAPSIP_SAMPLE_BYTES=1K HEAPSIP_EVERY=1s'
    systemctl start profiled-hungry
    eventually exists '/var/lib/heapsip/profiled-hungry/*/*.periodic.pb.gz'
    touch /run/feed
    eventually is profiled-hungry Result oom-kill
    eventually has_final profiled-hungry puppet 7000000
    within "$(cumulative fill /var/lib/heapsip/profiled-hungry/*/*.final.pb.gz)" 60000000 15
    [[ $(heapsip leaks --json /var/lib/heapsip/profiled-hungry | jq .memory_limit) == $((64 << 20)) ]]
    fails zgrep -a oom_kills=0 /var/lib/heapsip/profiled-hungry/*/*.final.pb.gz
}

# bats test_tags=ci
@test "OOMPolicy=kill takes the whole unit, and its final profile shows why" {
    in_machine an_out_of_memory_kill
}

two_users_at_once() {
    unit profiled-first 'ExecStart=/usr/local/bin/service simple' User=daemon ExecStartPre=+/bin/true \
        'Environment=HEAPSIP_LISTEN=6061 "GREETING=it'"'"'s two words"'
    # This one has the smallest disk cap, and a child that takes the other's name.
    unit profiled-second "ExecStart=sh -c 'HEAPSIP_OUT=/var/lib/heapsip/profiled-first puppet hold 20; exec puppet \
        hold 3 await /run/never'" User=games 'Environment=HEAPSIP_LISTEN=6062 HEAPSIP_SAMPLE_BYTES=1K' \
        'Environment=HEAPSIP_KEEP=1K HEAPSIP_EVERY=1s'
    systemctl start profiled-first
    eventually has_said profiled-first ready 1
    dumped=$(eventually eval "heapsip dump $(property profiled-first MainPID) | grep ^/var/lib/heapsip/profiled-first/")
    systemctl start profiled-second
    eventually eval '[[ $(cumulative hold http://127.0.0.1:6062) == 3000000 ]]'
    [[ $(cumulative hold http://127.0.0.1:6061) == 10000000 ]]
    eventually exists '/var/lib/heapsip/profiled-second/puppet.*/*3.periodic.pb.gz'
    [[ $(find /var/lib/heapsip/profiled-second -type f | wc -l) -le 1 && -e $dumped ]]
    journalctl -u heapsip | grep 'names profiled-first.service, which is not seen to run as its user (5)'
    fails exists '/var/lib/heapsip/profiled-first/puppet.*'
    [[ -z $(setpriv --reuid games --regid games --clear-groups find /var/lib/heapsip/*/ /dev/shm/*/ \
        -readable -o -writable 2>/dev/null) ]]
    systemctl stop profiled-first profiled-second
}

# bats test_tags=ci
@test "two users' services have a port and a cap each, and cannot read, forge or evict each other's profiles" {
    in_machine two_users_at_once
}

a_collector_in_trouble() {
    unit profiled-steady 'ExecStart=/usr/local/bin/service simple' User=daemon Environment=HEAPSIP_EVERY=1s
    unit profiled-brief Type=oneshot 'ExecStart=/usr/local/bin/service oneshot' User=games
    systemctl start profiled-steady
    eventually exists '/var/lib/heapsip/profiled-steady/*/*.periodic.pb.gz'
    main=$(property profiled-steady MainPID)

    mapfile -t frozen < <(collectors)
    kill -STOP "${frozen[@]}"
    systemctl start profiled-brief
    kill -KILL "${frozen[@]}"
    eventually has_final profiled-brief service 10000000

    systemctl stop heapsip
    is heapsip Result success
    systemctl mask --runtime heapsip
    systemctl start profiled-brief
    is profiled-steady MainPID "$main"
    systemctl stop profiled-steady
    systemctl unmask --runtime heapsip
    systemctl start heapsip
    eventually has_final profiled-brief service 10000000 2
    eventually has_final profiled-steady service 10000000
    fails grep -v ^ready /run/profiled-{brief,steady}.said
}

# bats test_tags=ci
@test "a collector that is frozen, killed, stopped or missing harms no unit, and catches up" {
    in_machine a_collector_in_trouble
}

stopping_both() {
    unit profiled-last 'ExecStart=/usr/local/bin/service simple' DynamicUser=yes
    systemctl start profiled-last
    eventually has_said profiled-last ready 1
    systemctl stop heapsip profiled-last
    has_final profiled-last service 10000000
}

@test "stopped together, as at a shutdown, the collector writes the final profile first" {
    in_machine stopping_both
}

the_released_drop_in() {
    unit old-usual 'ExecStart=/usr/local/bin/service simple' User=daemon
    unit old-mixed 'ExecStart=/usr/local/bin/service simple' User=daemon KillMode=mixed
    for name in old-usual old-mixed; do
        systemctl start $name
        eventually eval '[[ $(cumulative hold http://127.0.0.1:6060) == 10000000 ]]'
        systemctl stop $name
        has_final $name service 10000000
        [[ $(ls /var/lib/heapsip/$name) == service.* ]]
        fails grep -E 'written to .*: 0$|already serves' /run/$name.said
    done
    # The new drop-in takes over the folder.
    unit profiled-usual 'ExecStart=/usr/local/bin/service oneshot' User=daemon Type=oneshot
    mv /var/lib/heapsip/{old,profiled}-usual
    systemctl start profiled-usual
    eventually has_final profiled-usual service 10000000 2
}

# bats test_tags=ci
@test "the drop-in of release 0.1.0 still works, and its ExecStopPost leaves no profile and no count of 0" {
    in_machine the_released_drop_in
}

packaged_servers() {
    systemctl daemon-reload
    systemctl start redis-server nginx memcached
    redis-cli setrange large 30000000 x
    curl -fsS -o /dev/null http://127.0.0.1/
    systemctl reload nginx
    is nginx MainPID "$(</run/nginx.pid)"
    eventually eval 'ss -Hltn "sport = :11211" | grep .'
    heapsip dump "$(property redis-server MainPID)" -o redis.pb.gz
    (($(heapsip top --json redis.pb.gz | jq .total) > 30000000))
    systemctl stop redis-server nginx memcached
    for name in redis-server nginx memcached; do
        is $name Result success
        eventually exists "/var/lib/heapsip/$name/$name.*/*.final.pb.gz"
    done
}

@test "Debian's own units of redis, nginx and memcached work with the drop-in" {
    in_machine packaged_servers
}

#!/usr/bin/env bats
# heapsip's own memory: it stays small, and is never the reason for an out-of-memory kill.
# shellcheck disable=SC2154,SC2016,SC2030,SC2031
load support/common
load support/collector
load support/cgroup

# kilobytes FIELD PID...: the sum of a field of their statuses.
kilobytes() {
    local pid total=0
    for pid in "${@:2}"; do
        total=$((total + $(awk -v field="$1:" '$1 == field { print $2 }' "/proc/$pid/status")))
    done
    echo "$total"
}

has_no_child() {
    ! pgrep -P "$1" >/dev/null
}

# As the file itself has it, since a reader would fill in what is missing.
stored() {
    gzip -dc "$2" | grep -qaF "$1"
}

@test "without room for DWARF, the host finishes, with symbol-table names and a note" {
    make_cgroup 128M
    words=(heavy fill 60 touch ready await go)
    for way in run preload; do
        rm -rf out ready go
        if [[ $way == run ]]; then
            HEAPSIP_EVERY=200ms start "${LIMITED[@]}" heapsip run -- "${words[@]}"
        else
            HEAPSIP_EVERY=200ms start "${LIMITED[@]}" env LD_PRELOAD="$LIBRARY" "${words[@]}"
        fi
        eventually exists ready
        eventually has_at_least 3 'out/*/*.periodic.pb.gz'
        touch go
        wait "$pid"
        eventually no_collector
        final=$(echo out/*/*.final.pb.gz)
        [[ $(oom_kills) == 0 && $(fact note "$final") == *"debug data of "*heavy*"too little memory"* ]]
        stored fill "$final"
        run -1 stored puppet.c "$final"
        within "$(cumulative fill "$final")" 60000000 40
    done
    grep -q 'note: The debug data of .*heavy' said
    [[ $(heapsip top "$final") == *puppet.c:* ]]
}

@test "with room, a child reads DWARF, and does not stay" {
    start heapsip run -- heavy hold 20 touch ready await go
    eventually exists ready
    collector=$(collectors)
    stored puppet.c "$(heapsip dump "$(<ready)")"
    eventually has_no_child "$collector"
    (($(kilobytes VmHWM "$collector") < 30000))
}

@test "a child gives way to a running host, and the names are whole even if the host takes the only core" {
    local core
    core=$(awk '$1 == "Cpus_allowed_list:" { print $2 + 0 }' /proc/self/status)
    start taskset -c "$core" strace -f --seccomp-bpf -o calls -e trace=setpriority heapsip run -- \
        heavy hold 20 touch ready await go
    eventually exists ready
    start taskset -c "$core" timeout 60 sh -c 'until [ -e go ]; do :; done'
    stored puppet.c "$(heapsip dump "$(<ready)")"
    touch go
    grep -E 'setpriority\(PRIO_PROCESS, 0, 1[0-9]' calls
}

@test "with no room at all, frames are offsets that keep their build id" {
    make_cgroup 64M
    start "${LIMITED[@]}" heapsip run -- puppet hold 20 touch ready await go
    eventually exists ready
    leave_room 3000000
    profile=$(heapsip dump "$(<ready)")
    [[ $(oom_kills) == 0 && $(fact note "$profile") == *"debug data of puppet"* ]]
    stored puppet+0x "$profile"
    within "$(cumulative hold "$profile")" 20000000 60
}

@test "a child is the kernel's first victim, and is ended when others take its room" {
    make_cgroup 128M
    port=$(free_port)
    start "${LIMITED[@]}" heapsip run --every 1h --listen "$port" -- puppet hold 20 touch ready await go
    eventually exists ready
    profile=$(heapsip dump "$(<ready)")
    collector=$(collectors)
    eventually has_no_child "$collector"
    # The child that makes the report waits at this file.
    mkfifo "${profile%/*}/00000009.periodic.pb.gz"
    start curl -s -o reply "http://127.0.0.1:$port/report"
    eventually eval 'grep -qsx 1000 "/proc/$(pgrep -P "$collector" -x heapsip-reader)/oom_score_adj"'
    leave_room 10000000
    wait "$pid"
    [[ $(<reply) == *"too little memory"* && $(oom_kills) == 0 ]]
    has_no_child "$collector"
}

@test "run and its collector keep under 6 MiB for a Python process of 200 MB" {
    start heapsip run --every 500ms -- "$PYTHON" -c 'import json, os, time
kept = [json.dumps(list(range(i % 9))) + "x" * 2200 for i in range(90000)]
open("ready", "w").close()
while not os.path.exists("go"): time.sleep(0.1)'
    eventually exists ready
    eventually has_at_least $(($(count 'out/*/*.periodic.pb.gz') + 2)) 'out/*/*.periodic.pb.gz'
    collector=$(collectors)
    eventually has_no_child "$collector"
    eventually eval '(($(kilobytes RssAnon "$pid" "$collector") < 6 * 1024))'
}

@test "deep stacks cost the writer no memory for each block" {
    start heapsip run --sample-bytes 1 -- crowd 100000 200
    eventually exists ready
    profile=$(heapsip dump "$(pgrep -P "$pid")")
    (($(kilobytes VmHWM "$(collectors)") < 40000))
    [[ $(cumulative descend "$profile") == 1600000 ]]
}

@test "without room for a profile, it is put off, and the server says why" {
    make_cgroup 128M
    port=$(free_port)
    start "${LIMITED[@]}" heapsip run --sample-bytes 1 --every 1h --listen "$port" -- crowd 100000 1
    eventually exists ready
    heapsip dump "$(pgrep -P "$pid")"
    leave_room 12000000
    run -1 heapsip dump "$(pgrep -P "$pid")"
    [[ $output == *"too little memory"* ]]
    for page in debug/pprof/heap metrics flamegraph report; do
        [[ $(curl -s -w '%{http_code}' "http://127.0.0.1:$port/$page") == *"too little memory"*503 ]]
    done
    [[ $(oom_kills) == 0 ]]
    rm "$ballast"
    curl -sf -o scraped.pb.gz "http://127.0.0.1:$port/debug/pprof/heap"
    touch go
    wait "$pid"
    [[ $(cumulative descend scraped.pb.gz) == 1600000 && $(cumulative descend out/*/*.final.pb.gz) == 1600000 ]]
}

@test "the summary does not get a daemon killed that lives on" {
    make_cgroup 128M
    start "${LIMITED[@]}" heapsip run --sample-bytes 1 --every 1h -- sh -c 'crowd 100000 1 & exec puppet await end'
    eventually exists ready
    daemon=$(pgrep -P "$(pgrep -P "$pid")")
    heapsip dump "$daemon"
    leave_room 12000000
    touch end
    wait "$pid"
    grep -q 'exited with status 0' said
    grep -q 'the summary is not complete: too little memory' said
    [[ $(oom_kills) == 0 && -d /proc/$daemon ]]
}

@test "a collector that was killed for memory is not replaced until there is room" {
    make_cgroup 64M
    start "${LIMITED[@]}" heapsip run --every 1h -- puppet hold 5 touch ready await go
    eventually exists ready
    echo 1000 >"/proc/$(collectors)/oom_score_adj"
    leave_room 4000000
    # Memory that outlasts its taker, whom the kernel kills second.
    "${LIMITED[@]}" choom -n 900 -- dd if=/dev/zero of="$ballast" bs=64K oflag=append conv=notrunc count=1000 || true
    eventually grep -q 'the collector died as memory ran out' said
    sleep 1.5
    no_collector
    rm "$ballast"
    eventually collectors
    touch go
    wait "$pid"
    exists 'out/*/*.final.pb.gz'
}

@test "a reader that runs out of memory says so" {
    seq 600000 | sed 's/.*/main;f& 1/' >large.folded
    for kilobytes in 60000 80000 100000; do
        run -1 prlimit --as=$((kilobytes * 1024)) heapsip top large.folded
        [[ $output == *"heapsip: out of memory"* ]]
    done
}

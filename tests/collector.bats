#!/usr/bin/env bats
# Which profiles a process leaves, however it ends and whoever collects them.
# shellcheck disable=SC2154,SC2016,SC2030,SC2031
load support/common
load support/collector

@test "files are named as documented, in sequence, and private" {
    cp "$PROGRAMS/puppet" $'my pup.pet\e[1m'
    (umask 0 && heapsip run --every 100ms -- ./my\ pup* hold 5 sleep 1200)
    folder=(out/*)
    [[ ${folder[*]} =~ ^out/my_pup_pet__1m\.20[0-9]{6}T[0-9]{6}Z\.[0-9]+\.[0-9a-f]{16}$ ]]
    names=$(ls -A "${folder[0]}")
    [[ $names =~ ^([0-9]{8}\.periodic\.pb\.gz$'\n')+[0-9]{8}\.peak\.pb\.gz$'\n'[0-9]{8}\.final\.pb\.gz$ ]]
    [[ $(cut -d. -f1 <<<"$names") == "$(seq -f %08g "$(wc -l <<<"$names")")" ]]
    [[ $(find out ledgers -printf '%y%m\n' | sort -u | xargs) == "d700 f600" ]]
    [[ $(fact format "${folder[0]}"/*.final.pb.gz) == 1 ]]
    (($(fact rss "${folder[0]}"/*.final.pb.gz) > 500000))
}

@test "a final profile is current to the last sample, however the process ends" {
    exactly
    for ending in "raise 9" "raise 11" "raise 6" "quit 0" "exec true" ""; do
        # shellcheck disable=SC2086
        heapsip run --quiet --out "out $ending" -- puppet hold 3 sleep 50 hold 4 $ending || true
        [[ $(cumulative hold "out $ending"/puppet.*/*.final.pb.gz) == 7000000 ]]
    done
    exists 'out exec true/true.*/*.final.pb.gz'
    is_empty ledgers
}

@test "plain preload starts a collector, which writes the final profile and goes" {
    exactly
    unset HEAPSIP_LEDGERS
    HEAPSIP_OUT=./sub/../out run -137 preloaded puppet hold 6 raise 9
    [[ -z $output ]]
    eventually exists 'out/puppet.*/*.final.pb.gz'
    [[ $(cumulative hold out) == 6000000 ]]
    eventually no_collector
}

@test "under plain preload, each of many short hosts in a row leaves a profile" {
    for pause in 0 0 0 0.45 0.5 0.55 0 0.5 0.5 0.5; do
        preloaded puppet hold 1
        sleep "$pause"
    done
    eventually has_at_least 10 'out/*/*.final.pb.gz'
    eventually is_empty ledgers
}

@test "short descendants leave no folder, unless they held 8 MiB or lived a second" {
    # Stopped, the collector cannot see one live that a busy machine has held up.
    script='puppet await go forks 300; for i in $(seq 50); do puppet hold 1; done; puppet hold 10; echo >made'
    exactly
    start heapsip run -- sh -c "puppet touch ready sleep 1500; $script"
    eventually exists 'out/puppet.*/*.final.pb.gz'
    kill -STOP "$(collectors)"
    touch go
    eventually exists made
    kill -CONT "$(collectors)"
    wait "$pid"
    for final in out/*/*.final.pb.gz; do fact command "$final"; done | grep -v 'forks 300' | sort >commands
    [[ $(<commands) == $'puppet hold 10\npuppet touch ready sleep 1500' ]]
    (($(count 'out/sh.*') == 1 && $(count 'out/*') <= 4))
    is_empty ledgers
}

@test "under plain preload too, only the first of a tree leaves a folder by right" {
    HEAPSIP_COLLECTOR=none preloaded bash -c 'puppet; (puppet; puppet) | cat; true'
    heapsip collect --once
    [[ $(ls out) == bash.* && $(count 'out/*') == 1 ]]
}

@test "the peak is exact for a spike between two periods, and only the highest is kept" {
    exactly
    start heapsip run --every 100ms -- puppet hold 2 spike 30 await higher spike 60 spike 40 await go
    eventually exists 'out/*/*.peak.pb.gz'
    [[ $(cumulative spike out/*/*.peak.pb.gz) == 30000000 ]]
    touch higher go
    wait "$pid"
    [[ $(cumulative spike out/*/*.peak.pb.gz) == 60000000 && $(cumulative hold out/*/*.peak.pb.gz) == 2000000 ]]
    [[ $(cumulative spike out/*/*.final.pb.gz) == 0 ]]
    [[ $(cumulative spike --type alloc_space out/*/*.final.pb.gz) == 130000000 ]]
}

@test "alloc-failed shows the heap of that moment, and the failing stack and size" {
    exactly
    heapsip run -- puppet hold 8 overreach 1000000000000000 release hold 1
    failed=(out/*/*.alloc-failed.pb.gz)
    [[ $(cumulative hold "${failed[@]}") == 8000000 && $(fact failed_size "${failed[@]}") == 1000000000000000 ]]
    go tool pprof -sample_index=alloc_objects -tagfocus=heapsip.failed=1b: -top "${failed[@]}" | grep -E '^ +1 .* overreach$'
}

@test "a fatal failure replaces a harmless one of the same period" {
    start heapsip run -- puppet probe 900000000000000 await go probe 900000000000000 overreach 1000000000000000 raise 6
    eventually exists 'out/*/*.alloc-failed.pb.gz'
    [[ $(fact failed_size out/*/*.alloc-failed.pb.gz) == 900000000000000 ]]
    touch go
    wait "$pid" || true
    [[ $(count 'out/*/*.alloc-failed.pb.gz') == 1 && $(fact failed_size out/*/*.alloc-failed.pb.gz) == 1000000000000000 ]]
    [[ $(fact failures out/*/*.alloc-failed.pb.gz) == 3 ]]
}

@test "a small allocation's failure is seen under a limit that was set from outside" {
    start heapsip run --every 100ms -- puppet touch ready await go exhaust
    eventually exists ready
    prlimit --pid "$(<ready)" --data=60000000
    watches() { [[ $("$PYTHON" "$ROOT/tests/support/ledger.py" get watch_failures ledgers/*.ledger) == 1 ]]; }
    eventually watches
    touch go
    wait "$pid"
    [[ $(fact failed_size out/*/*.alloc-failed.pb.gz) == 1000 ]]
}

@test "each request of the program gets its own moment" {
    exactly
    heapsip run -- puppet hold 2 request hold 3 request release
    requests=(out/*/*.request.pb.gz)
    [[ ${#requests[@]} == 2 && $(cumulative hold "${requests[0]}") == 2000000 && $(cumulative hold "${requests[1]}") == 5000000 ]]
}

@test "go tool pprof reads every kind of file without the binary or a warning, and its totals are ours" {
    cp "$PROGRAMS/puppet" vanishing
    heapsip run --sample-bytes 200K --every 500ms -- ./vanishing hold 20 spike 30 request probe 900000000000000 sleep 900 hold 5
    rm vanishing
    for reason in periodic final peak alloc-failed request; do
        files=(out/*/*."$reason".pb.gz)
        go tool pprof -list '^hold$' -source_path "$ROOT" "${files[0]}" 2>>warnings | grep 'MB .*malloc(BLOCK_BYTES)'
        for type in alloc_objects alloc_space inuse_objects inuse_space; do
            unit=()
            [[ $type == *space ]] && unit=(-unit=B)
            go tool pprof -top "${unit[@]}" -sample_index="$type" "${files[0]}" 2>>warnings >top
            grep -E "of $(heapsip top --json --type "$type" "${files[0]}" | jq .total)B? total" top
        done
    done
    go tool pprof -top -unit=B -diff_base out/*/*.request.pb.gz out/*/*.final.pb.gz 2>>warnings >top
    grep -E "^ *$(($(cumulative hold out/*/*.final.pb.gz) - $(cumulative hold out/*/*.request.pb.gz)))B .* hold$" top
    [[ ! -s warnings ]]
}

@test "run replaces a killed collector, and the sequence goes on" {
    exactly
    start heapsip run --every 100ms -- puppet hold 3 spike 20 touch ready await go hold 4
    for round in 1 2 3; do
        eventually has_at_least $((3 * round)) 'out/*/*.periodic.pb.gz'
        eventually collectors
        kill -KILL "$(collectors)"
    done
    touch go
    wait "$pid"
    [[ $(cumulative hold out/*/*.final.pb.gz) == 7000000 && $(count 'out/*/*.peak.pb.gz') == 1 ]]
    [[ -z $(basename -a out/*/* | cut -d. -f1 | uniq -d) && $(basename -a out/*/* | tail -1) == *final* ]]
    is_empty ledgers
}

@test "a collector outlives SIGTERM until its hosts are gone" {
    start preloaded HEAPSIP_EVERY=100ms puppet await go
    eventually exists 'out/*/*.periodic.pb.gz'
    kill -TERM "$(collectors)"
    eventually has_at_least $(($(count 'out/*/*.periodic.pb.gz') + 3)) 'out/*/*.periodic.pb.gz'
    touch go
    eventually no_collector
    exists 'out/*/*.final.pb.gz'
}

kill_host_and_collector() {
    exactly
    start preloaded HEAPSIP_EVERY=100ms puppet hold 3 await more hold 4 touch ready await go
    eventually exists 'out/*/*.periodic.pb.gz'
    kill -KILL "$(collectors)"
    touch more
    eventually exists ready
    kill -KILL "$(<ready)"
    wait "$pid" || true
}

@test "collect recovers what a dead collector left, and ends" {
    unset HEAPSIP_LEDGERS
    kill_host_and_collector
    heapsip ps | grep -F "wait for \`heapsip collect --once --out $PWD/out\`"
    run -0 heapsip collect --once --out other
    run ! exists 'other/*'
    run -0 timeout 60 heapsip collect
    [[ $output == *"final profiles written to $PWD/out: 1" && $(cumulative hold out/*/*.final.pb.gz) == 7000000 ]]
    newest=$(printf '%s\n' out/*/*.periodic.pb.gz | tail -1)
    (($(fact elapsed out/*/*.final.pb.gz) >= $(fact elapsed "$newest")))
}

@test "the next run recovers it too, into its own folder if the ledger folder was named" {
    kill_host_and_collector
    heapsip run --out next -- true
    [[ $(cumulative hold next/puppet.*/*.final.pb.gz) == 7000000 ]]
    eventually is_empty ledgers
}

@test "a sidecar waits for its host, which need know no --out, and ends after it" {
    exactly
    unset HEAPSIP_OUT
    start heapsip collect --out profiles
    sidecar=$pid
    eventually grep -q 'waiting for profiled processes' said
    start preloaded HEAPSIP_COLLECTOR=none HEAPSIP_EVERY=100ms puppet hold 5 touch ready await go raise 9
    eventually exists ready
    eventually exists 'profiles/*/*.periodic.pb.gz'
    [[ $(heapsip dump "$(<ready)") == "$PWD"/profiles/puppet.*/*.request.pb.gz ]]
    touch go
    wait "$sidecar"
    [[ $(cumulative hold profiles/*/*.final.pb.gz) == 5000000 && ! -e heapsip-out ]]
    is_empty ledgers
}

@test "a sidecar's variables override each process's settings, as its options do" {
    start env HEAPSIP_EVERY=100ms HEAPSIP_KEEP=1 heapsip collect
    start preloaded HEAPSIP_COLLECTOR=none HEAPSIP_EVERY=1h puppet await go
    eventually exists 'out/*/*[2-9].periodic.pb.gz'
    touch go
    wait "${started[@]}"
    [[ $(count 'out/*/*.pb.gz') == 1 ]]
}

@test "run waits for a sidecar that came after it, and does not take another's work for none" {
    exactly
    start heapsip run --collector none -- puppet hold 5 touch ready await go
    first=$pid
    eventually exists ready
    start heapsip collect --stay --quiet
    eventually eval 'heapsip ps --json | jq -en "input.processes[0].collected"'
    touch go
    wait "$first"
    grep -q '5.0 MB 100%  hold' said

    # This run joins the sidecar, which is stopped, while another collector writes the profile.
    kill -STOP "$pid"
    sidecar=$pid
    start heapsip run --collector none --out unserved -- puppet spread 5 touch second await more
    eventually exists second
    touch more
    eventually eval 'heapsip collect --once --quiet --out other; exists "other/*/*.final.pb.gz"'
    kill -CONT "$sidecar"
    wait "$pid"
    run -1 grep 'not profiled' said
}

@test "--stay serves one host after another, in other pid namespaces too, until SIGTERM" {
    start heapsip collect --stay --out profiles
    eventually exists 'ledgers/*.socket'
    heapsip run --collector none -- puppet hold 5
    exists 'profiles/*/*.final.pb.gz'
    sleep 2.5
    unshare --pid --fork env LD_PRELOAD="$LIBRARY" HEAPSIP_COLLECTOR=none HEAPSIP_EVERY=100ms \
        puppet fill 50 await go 3>&- &
    is_seen() { (($(fact rss "$(printf '%s\n' profiles/puppet.*Z.1.*/*.periodic.pb.gz | tail -1)") > 50000000)); }
    eventually is_seen
    kill -TERM "$pid"
    touch go
    wait "$pid"
    exists 'profiles/puppet.*Z.1.*/*.final.pb.gz'
}

@test "collectors that share a named ledger folder each keep to their own" {
    start heapsip collect --stay --out sidecar
    eventually exists 'ledgers/*.socket'
    heapsip run --out first -- puppet sleep 1500
    preloaded HEAPSIP_OUT=second puppet sleep 1500
    eventually exists 'second/*/*.final.pb.gz'
    exists 'first/*/*.final.pb.gz'
    is_empty sidecar
    run -0 heapsip collect --out sidecar
    [[ $output == *"another collector already serves"* ]]
}

@test "without inotify, a slow poll finds hosts and their deaths" {
    unshare --user --map-root-user sh -ec 'echo 0 >/proc/sys/user/max_inotify_instances
        heapsip run --every 200ms -- sh -c "puppet hold 20 sleep 600; puppet await go"' 3>&- &
    eventually exists 'out/puppet.*/*.final.pb.gz'
    [[ $(readlink "/proc/$(collectors)"/fd/*) != *inotify* ]]
    touch go
    wait $!
}

@test "a collector that is itself preloaded does not wait for itself" {
    preloaded HEAPSIP_COLLECTOR=none puppet
    timeout 60 env LD_PRELOAD="$LIBRARY" HEAPSIP_COLLECTOR=none heapsip collect
    [[ $(ls out) == puppet.* ]]
    is_empty ledgers
}

@test "more dead ledgers than descriptors all get their profiles" {
    for _ in {1..100}; do preloaded HEAPSIP_COLLECTOR=none puppet; done
    prlimit --nofile=48 heapsip collect --once
    [[ $(count 'out/*/*.final.pb.gz') == 100 ]]
    is_empty ledgers
}

@test "more living processes than descriptors are all served, claimed, listed and dumped" {
    port=$(free_port)
    start prlimit --nofile=48 heapsip collect --stay --listen "$port"
    for _ in {1..60}; do start env LD_PRELOAD="$LIBRARY" HEAPSIP_COLLECTOR=none HEAPSIP_EVERY=1s \
        HEAPSIP_SAMPLE_BYTES=1K puppet hold 1 await go; done
    eventually has_at_least 60 'out/*/00000001.periodic.pb.gz'
    [[ $(heapsip ps --json | jq '[.processes[] | select(.collected)] | length') == 60 ]]
    eventually eval '[[ $(cumulative hold "http://127.0.0.1:$port") == 60000000 ]]'
    [[ $(heapsip dump "$pid") == "$PWD"/out/*.request.pb.gz ]]
    # Its request is acknowledged in the ledger, or it would be written again at each look.
    start env LD_PRELOAD="$LIBRARY" HEAPSIP_COLLECTOR=none HEAPSIP_EVERY=1s puppet request sleep 1500 raise 9
    eventually exists "out/*Z.$pid.*/*.final.pb.gz"
    [[ $(count "out/*Z.$pid.*/*.request.pb.gz") == 1 && $(count 'out/*/*.final.pb.gz') == 1 ]]
    touch go
    eventually has_at_least 61 'out/*/*.final.pb.gz'
}

@test "a command that only starts collect --once leaves no profile, and nothing is said if nothing was to do" {
    for mode in none auto; do
        run -0 preloaded HEAPSIP_COLLECTOR=$mode env -u LD_PRELOAD "$BUILD/bin/heapsip" collect --once 3>&-
        [[ $output != *written* ]]
        eventually is_empty ledgers
        run ! exists 'out/*'
    done
}

@test "ps and dump find a process from another shell, with no options" {
    exactly
    start heapsip run -- puppet hold 12 touch ready await go
    eventually exists ready
    unset HEAPSIP_LEDGERS HEAPSIP_OUT
    heapsip ps --json | jq -en --argjson pid "$(<ready)" \
        'input.processes[] | select(.pid == $pid) | .name == "puppet" and .live_bytes >= 12000000 and .live_bytes < 12100000'
    heapsip ps | grep -E "^ *$(<ready) +puppet +12\.[01] MB"
    [[ $(cumulative hold "$(heapsip dump "$(<ready)")") == 12000000 && $(count 'out/*/*.request.pb.gz') == 1 ]]
    heapsip dump "$(<ready)" -o now.pb.gz
    [[ $(cumulative hold now.pb.gz) == 12000000 && $(fact reason now.pb.gz) == request ]]
    heapsip dump "$(<ready)" -o now.folded
    grep -q ';hold 12000000$' now.folded
}

@test "ps and dump work from a folder that was deleted" {
    start heapsip run -- puppet hold 9 touch ready await go
    eventually exists ready
    host=$(<ready)
    mkdir gone
    cd gone
    rmdir ../gone
    unset HEAPSIP_OUT
    [[ $(heapsip ps --json | jq '.processes[].pid') == "$host" && -s $(heapsip dump "$host") ]]
}

@test "dump works without a collector, and explains a process that it cannot dump" {
    exactly
    start preloaded HEAPSIP_COLLECTOR=none puppet hold 12 touch ready await go
    eventually exists ready
    run -0 --separate-stderr heapsip dump "$(<ready)"
    [[ $stderr == *"no collector serves"* && $(cumulative hold "$output") == 12000000 ]]
    run -1 heapsip dump $$
    [[ $output == *"does not run under heapsip"* ]]
    run -1 heapsip dump 2000000000
    [[ $output == *"No such process" ]]
    run -2 heapsip dump puppet
}

@test "a busy threaded host killed at random moments leaves consistent profiles" {
    "$PYTHON" "$ROOT/tests/support/random_kills.py" 25
}

@test "the collector's memory and descriptors stay flat under new stacks and processes" {
    "$PYTHON" "$ROOT/tests/support/collector_soak.py" 40
}

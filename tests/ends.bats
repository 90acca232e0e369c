#!/usr/bin/env bats
# How a process ended, and its command line, in its profiles and in the verdict's JSON.
# shellcheck disable=SC2154
load support/common
load support/collector
load support/cgroup

# ended_is FILTER: of the processes of the program puppet, in order of their start.
ended_is() {
    heapsip leaks --json out | jq -c '[.processes[] | select(.name == "puppet").ended]' | tee /dev/stderr | jq -e "$1"
}

@test "a status and a signal are recorded" {
    run -3 heapsip run -- puppet quit 3
    run -0 heapsip run -- puppet hold 1
    run -139 heapsip run -- puppet raise 11
    run -137 heapsip run -- puppet raise 9
    ended_is 'map([.how, .status, .signal]) ==
        [["exit", 3, null], ["exit", 0, null], ["signal", null, 11], ["signal", null, 9]]'
    ended_is '.[2].summary | test("killed by SIGSEGV")'
}

@test "an exec is no exit, whether the next program is profiled or not" {
    run -4 heapsip run -- puppet hold 1 exec puppet quit 4
    ended_is 'map([.how, .status]) == [["exec", null], ["exit", 4]]'
    rm -r out
    start heapsip run -- puppet touch ready await next exec env -u LD_PRELOAD puppet await go
    eventually exists ready
    heapsip dump "$(<ready)"
    touch next
    eventually exists 'out/puppet*/*.final.pb.gz'
    ended_is '.[0].how == "exec" and (.[0].program | IN("env", "puppet"))'
}

@test "the status of a process that is not the child of run is seen too" {
    # Its parent never waits for it, so this holds on any kernel.
    start heapsip run -- sh -c 'puppet touch ready await next quit 7 & exec sleep 100'
    eventually exists ready
    heapsip dump "$(<ready)"
    touch next
    eventually exists 'out/puppet*/*.final.pb.gz'
    ended_is 'map([.how, .status]) == [["exit", 7]]'
    kill "$pid"
}

@test "run tells the status of a COMMAND that the collector never saw alive" {
    start heapsip run -- puppet touch ready await go
    eventually exists ready
    heapsip dump "$(<ready)"
    collector=$(collectors)
    kill -STOP "$collector"
    start heapsip run -- puppet touch brief quit 6
    eventually exists brief
    eventually test ! -e "/proc/$(<brief)"
    kill -CONT "$collector"
    wait "$pid" || true
    [[ $(fact exit_status out/puppet.*."$(<brief)".*/*.final.pb.gz) == 6 ]]
}

@test "an end that no one saw is not made up" {
    run -5 env HEAPSIP_COLLECTOR=none LD_PRELOAD="$LIBRARY" puppet hold 20 quit 5
    heapsip collect --once
    ended_is '.[0] | .how == "unknown" and .status == null and (.summary | test("did not see"))'
}

@test "a cgroup's kill is its victim's alone" {
    make_cgroup 64M
    start heapsip run -- bash -c 'puppet touch spared await go & "$@" puppet touch victim await next fill 200 &
        exec sleep 100' - "${LIMITED[@]}"
    eventually exists spared
    eventually exists victim
    cat spared >"${cgroup:?}/cgroup.procs"
    heapsip dump "$(<spared)"
    heapsip dump "$(<victim)"
    touch next
    eventually exists "out/puppet.*.$(<victim).*/*.final.pb.gz"
    heapsip dump "$(<spared)" # the collector answers once it is done with that death
    kill -KILL "$(<spared)"
    eventually exists "out/puppet.*.$(<spared).*/*.final.pb.gz"
    [[ $(fact end out/puppet.*."$(<victim)".*/*.final.pb.gz) == oom ]]
    ended_is 'map([.how, .signal, .memory_limit]) | sort == [["oom", 9, 67108864], ["signal", 9, null]]'
    kill "$pid"
}

@test "the allocation that failed is named, with its size" {
    run -134 heapsip run -- puppet hold 1 overreach 1000000000000000 raise 6
    ended_is '.[0] | .signal == 6 and (.failed_allocation | .bytes == 1e15 and .site == "overreach" and .line > 0)'
}

@test "a peak between two readings of RSS has the high-water mark, and no split" {
    start heapsip run -- puppet touch ready await next fill 80 release touch freed await go
    eventually exists ready
    heapsip dump "$(<ready)"
    collector=$(collectors)
    kill -STOP "$collector"
    touch next
    eventually exists freed
    kill -CONT "$collector"
    heapsip dump "$(<ready)"
    touch go
    wait "$pid"
    within "$(fact rss_peak out/*/*.peak.pb.gz)" 82000000 5
    [[ -z $(fact rss out/*/*.peak.pb.gz) ]]
}

@test "secrets on a command line are masked, and a cut one is marked" {
    heapsip run -- true --db-password='a b' --token c DB_PASS=d -Dapi.key=e 'x --secret f -v' 'http://u:g@h/?pwd=i&j=k' \
        --password-file=l --tokenizer m --no-auth n 'Authorization: Bearer o'
    [[ $(fact command out/*/*.final.pb.gz) == "true --db-password=*** --token *** DB_PASS=*** -Dapi.key=*** \
'x --secret *** -v' http://h/?pwd=***&j=k --password-file=l --tokenizer m --no-auth n 'Authorization: ***'" ]]
    rm -r out
    heapsip run -- true "$(printf '%02000d' 0)"
    [[ $(fact command out/*/*.final.pb.gz) == 'true 0'*0… ]]
}

#!/usr/bin/env bats
# The portable tarball on an emulated arm64 machine, which has a real kernel, and so ptrace, seccomp and signal frames.
# Most tests are those of the usual suite, run there.
# shellcheck disable=SC2153 # The support files set BUILD and ROOT.
load ../support/common
load ../support/systems
load ../support/machine
load ../support/portable
load ../support/arm64

# fill_arm64_files FOLDER: what the machine gets, which is a built tree in /heapsip.
fill_arm64_files() {
    local built=$BUILD/aarch64 tree=$1/heapsip
    local programs=(frames libframes_plugin{,_two}.so holders_{roots,heaps,waits,gc} libholders_plugin.so attach_hosts)
    local unsigned=(shifting_frames libheapsip_checked.so) # libunwind 1.6 stops at a signed return address
    local workloads=(holders warmup_vs_leak mmap_growth)
    BUILD=$built-unsigned PROTECTION=none make_for_arm64 "${unsigned[@]/#/$built-unsigned/aarch64/tests/programs/}" &&
    make_for_arm64 hosts "${programs[@]/#/$built/tests/programs/}" "${workloads[@]/#/$built/tests/workloads/}" &&
        unpack_portable aarch64 "$tree/build" && mkdir "$tree/tests" && cp -r "$built/tests" "$tree/build" &&
        cp -r "$built-unsigned/aarch64/tests" "$tree/build" &&
        cp -r "$ROOT"/tests/{*.bats,support,library,hosts} "$tree/tests"
}

setup_file() {
    fill_arm64_files "$BATS_FILE_TMPDIR/files"
    start_arm64_machine "$BATS_FILE_TMPDIR/files"
}

teardown_file() {
    stop_machine
}

# passes FILE PATTERN COUNT: that many tests of the file have such a name, and they pass in the machine.
passes() {
    run ask_machine "bats --tap --filter ${2@Q} /heapsip/tests/$1"
    echo "$output"
    [[ $status == 0 && ${lines[0]} == "1..$3" ]]
}

@test "stacks are whole, also through signal handlers" {
    passes unwinding.bats 'stacks pass|fibers end|any constructor|replaces another|past 256' 6
}

@test "every walk in real programs equals libunwind's" {
    walk() {
        checked() {
            rm -f tally
            LD_PRELOAD=/heapsip/build/tests/programs/libheapsip_checked.so HEAPSIP_COLLECTOR=none HEAPSIP_SAMPLE_BYTES=256 \
                HEAPSIP_LEDGERS=$PWD/ledgers WALK_TALLY=$PWD/tally "$@" >/dev/null
            awk '{ same += $1; different += $2 } END { print same, different; exit !(same > 300 && different == 0) }' tally
        }
        # shellcheck disable=SC2016 # Perl expands it.
        checked perl -MPOSIX -e 'my %table = map { $_ => "x" x $_ } 1 .. 3000'
        checked sqlite3 :memory: 'create table t as select hex(randomblob(99)) a from generate_series(1, 9999);
            create index i on t(a)'
        checked jq -n '[range(3000) | tostring] | sort'
        checked /heapsip/build/tests/programs/shifting_frames
    }
    in_machine walk
}

# shellcheck disable=SC2030 # It is local.
@test "the C and C++ stories" {
    tell() {
        local PATH=/heapsip/build/bin:$PATH stories=/heapsip/build/tests/workloads
        HEAPSIP_SEED=1 WORKLOAD_SECONDS=40 heapsip run --every 2s --sample-bytes 64K --out c -- "$stories/warmup_vs_leak"
        heapsip leaks --json c | jq -e '[.leaks[].site] == ["log_request"]'
        within "$(cumulative log_request c/*/*.final.pb.gz)" 48000000 15
        WORKLOAD_SECONDS=0 heapsip run --out mappings -- "$stories/mmap_growth"
        within "$(cumulative add_segment --heap mmap mappings)" 159383552 0
        HEAPSIP_SEED=1 WORKLOAD_SECONDS=0 heapsip run --sample-bytes 64K --out c++ -- "$stories/holders"
        within "$(cumulative make_buffer c++)" 160000000 10
    }
    in_machine tell
}

@test "a profile from x86-64 opens, with the same figures" {
    WORKLOAD_SECONDS=0 heapsip run --quiet --out out -- "$BUILD/tests/workloads/warmup_vs_leak"
    cp out/*/*.final.pb.gz profile.pb.gz
    there=$(ask_machine "cd /tmp && base64 -d >profile.pb.gz <<<'$(base64 profile.pb.gz)' &&
        /heapsip/build/bin/heapsip top --json profile.pb.gz")
    [[ $there == *log_request* && $there == "$(heapsip top --json profile.pb.gz)" ]]
}

@test "holders finds every kind of root, and lets waiting calls go on" {
    passes holders.bats 'one allocation stack|every kind of root' 2
    passes holders_pause.bats 'EINTR|stopped process|restart_syscall' 3
}

# shellcheck disable=SC2031
@test "attach gives a thread back whole, also when its tracer is killed" {
    passes attach_safety.bats 'every register|waiting calls|errno|fiber' 4
    kill_tracer() {
        local PATH=/heapsip/build/bin:/heapsip/build/tests/programs:$PATH status
        attach_hosts registers >host.out &
        local host=$!
        until grep -q ready host.out; do sleep 0.1; done
        heapsip attach "$host" --stay --collector none 2>said &
        # An emulated thread is borrowed for long.
        until [[ $status =~ TracerPid:.([1-9][0-9]*).*SigBlk:.fff ]]; do
            read -r -d '' status <"/proc/$host/status" || true
        done
        kill -KILL "${BASH_REMATCH[1]}"
        wait $! || grep 'tracer was killed' said
        while grep -q '^SigBlk:.fff' "/proc/$host/status"; do sleep 0.1; done
        sleep 2
        kill "$host"
        wait "$host"
    }
    in_machine kill_tracer
}

# hosts_pass PATTERN: all hosts together would outlast a test's time.
hosts_pass() {
    ask_machine "cd /heapsip/build/tests/hosts/bin && export HOSTS=\$(echo $1) BUILD=/heapsip/build && cd /tmp &&
        /heapsip/tests/library/hosts-round preload 4K"
}

@test "no host from a to e is harmed" { hosts_pass '[a-e]*'; }
@test "no host from f to k is harmed" { hosts_pass '[f-k]*'; }
@test "no host from l to z is harmed" { hosts_pass '[l-z]*'; }

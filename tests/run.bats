#!/usr/bin/env bats
# `heapsip run`: COMMAND behaves as it would alone, and the summary tells how it went.
# shellcheck disable=SC2154,SC2016,SC2030,SC2031
load support/common
load support/collector
load support/cgroup

@test "run ends with COMMAND's status, and 128 plus a signal" {
    run -42 heapsip run -- puppet quit 42
    [[ $output == *"puppet ("*") exited with status 42"* ]]
    run -139 heapsip run puppet raise 11
    [[ $output == *"killed by SIGSEGV"* ]]
}

@test "a COMMAND that cannot be executed gets a shell's status, and leaves nothing" {
    run -127 heapsip run -- no-such-command
    [[ $output == "heapsip: no-such-command: command not found" ]]
    touch plain
    run -126 heapsip run -- ./plain
    [[ $output == "heapsip: ./plain: Permission denied" ]]
    is_empty ledgers
}

@test "input, output and arguments pass through, and --quiet adds nothing" {
    run -0 --separate-stderr heapsip run --quiet -- sh -c 'cat; printf "[%s]" "$@"; echo oops >&2' sh -- --out '' <<<in
    [[ $output == $'in\n[--][--out][]' && $stderr == oops ]]
    HEAPSIP_QUIET=Yes run -0 heapsip run true
    [[ -z $output ]]
}

@test "a bad value stops run with status 2 before COMMAND starts" {
    for option in --sample-bytes=0 --sample-bytes=lots --every=50ms --every= --keep=-1 --budget=200 --collector=some \
        --out= --listen=nonsense; do
        run -2 heapsip run "$option" -- puppet touch started
        [[ $output == *"${option%=*}"* ]]
    done
    HEAPSIP_EVERY=often run -2 heapsip run -- puppet touch started
    [[ $output == *"HEAPSIP_EVERY: \`often\` is not a time"* ]]
    [[ ! -e started ]]
}

@test "an option wins over its variable, also over a bad one" {
    HEAPSIP_SAMPLE_BYTES=lots heapsip run --sample-bytes '1.5 MiB' --out 'else where' -- puppet hold 1
    [[ $(fact sample_bytes else*/*/*final*) == 1572864 && ! -e out ]]
}

@test "COMMAND has the descriptors, mask and ignored signals that run was given" {
    inspect='grep -E "^Sig(Blk|Ign)" /proc/self/status; ls /proc/self/fd'
    given=(env "--ignore-signal=INT,CHLD,PIPE" --block-signal=USR1)
    for words in "" "heapsip run --quiet --" "heapsip run --exec --"; do
        # shellcheck disable=SC2086
        "${given[@]}" $words grep -E '^(Sig(Blk|Ign)|ShdPnd)' /proc/self/status >>signals
        # shellcheck disable=SC2086
        $words sh -c "$inspect" 7</dev/null <&- | xargs >>descriptors
    done
    [[ $(sort -u signals | wc -l) == 3 && $(sort -u descriptors | wc -l) == 1 ]]
}

@test "a pipe ends when COMMAND closes it" {
    heapsip run --quiet -- sh -c 'exec puppet await go >&-' | (cat && touch go)
    [[ ${PIPESTATUS[0]} == 0 ]]
}

@test "signals sent to run reach COMMAND" {
    for signal in TERM HUP USR1 RTMIN+3; do
        rm -f ready
        start heapsip run -- puppet touch ready await go
        eventually exists ready
        kill -s "$signal" "$pid"
        wait "$pid" || [[ $? == $((128 + $(kill -l "$signal"))) ]]
    done
    [[ $(count 'out/*/*.final.pb.gz') == 4 ]]
}

@test "stopping and continuing COMMAND alone does not strand run" {
    start heapsip run -- puppet touch ready await go
    eventually exists ready
    kill -STOP "$(<ready)"
    sleep 0.2
    kill -CONT "$(<ready)"
    touch go
    timeout 60 tail --pid "$pid" -s 0.05 -f /dev/null
    wait "$pid"
}

@test "Ctrl-C and Ctrl-\\ reach COMMAND once" {
    "$PYTHON" "$ROOT/tests/support/terminal.py" keys
}

@test "one Ctrl-C ends a shell's loop" {
    "$PYTHON" "$ROOT/tests/support/terminal.py" loop
}

@test "run dies by SIGINT and SIGQUIT as COMMAND did, without a core file, and exits for other signals" {
    ending='import subprocess, sys; print(subprocess.call(sys.argv[1:]))'
    ulimit -c unlimited
    for signal in 2 3 15; do
        "$PYTHON" -c "$ending" env --default-signal heapsip run --quiet -- puppet raise "$signal" >>endings
    done
    [[ $(xargs <endings) == "-2 -3 143" && $(count 'core*') == 0 && $(count 'out/*/*.final.pb.gz') == 3 ]]
    run -130 unshare --pid --fork --mount-proc env --default-signal heapsip run --quiet -- puppet raise 2
}

# Leaves `run` waiting for a collector that does not answer.
freeze_collector_and_end() {
    start heapsip run -- puppet touch ready await go quit 5
    eventually exists ready
    kill -STOP "$(collectors)"
    touch go
    eventually test ! -d "/proc/$(<ready)"
    SECONDS=0
}

@test "run gives up on a silent collector after 20 s" {
    freeze_collector_and_end
    status=0
    wait "$pid" || status=$?
    ((status == 5 && SECONDS >= 18 && SECONDS < 60))
    grep -q 'the last profiles may be missing' said
}

@test "SIGTERM ends run while it waits for the collector" {
    freeze_collector_and_end
    eventually eval '! kill -TERM "$pid" 2>/dev/null'
    status=0
    wait "$pid" || status=$?
    ((status == 5 && SECONDS < 15))
}

@test "Ctrl-Z and fg work in a shell" {
    "$PYTHON" "$ROOT/tests/support/terminal.py" job_control
}

@test "a hang-up reaches COMMAND when run leads the session" {
    "$PYTHON" "$ROOT/tests/support/terminal.py" hang_up
}

@test "--exec keeps the process id, and the profile follows" {
    exactly
    start heapsip run --exec -- puppet hold 5 touch ready
    wait "$pid"
    [[ $(<ready) == "$pid" ]]
    eventually exists "out/puppet.*.$pid.*/*.final.pb.gz"
    [[ $(cumulative hold out) == 5000000 ]]
    eventually is_empty ledgers
}

@test "run returns while a daemon lives on, and the collector stays for it" {
    exactly
    run -0 heapsip run -- puppet hold 9 daemonise touch ready await go hold 3 3>&-
    [[ $output == *"1 of its descendants still run"* ]]
    eventually exists ready
    collector=$(collectors)
    [[ $(readlink "/proc/$collector"/fd/[012] | sort -u) == /dev/null && $(readlink "/proc/$collector/cwd") == / ]]
    touch go
    eventually exists "out/puppet.*.$(<ready).*/*.final.pb.gz"
    [[ $(cumulative hold out/puppet.*."$(<ready)".*/*.final.pb.gz) == 12000000 ]]
    eventually no_collector
}

@test "an installation works from a path with spaces, colons and dollars" {
    home="$PWD/my tools:\$LIB"
    mkdir -p "$home/bin" "$home/lib"
    cp "$BUILD/bin/heapsip" "$home/bin"
    cp "$LIBRARY" "$home/lib"
    ln -s "$home/bin/heapsip" linked
    run -0 ./linked run --quiet --out 'a b:c' -- sh -c 'cd /; grep -c "my tools.*libheapsip" /proc/self/maps; puppet hold 20'
    ((output > 0))
    exists 'a b:c/puppet.*/*.final.pb.gz'
    rm "$home/lib/libheapsip.so"
    run -1 ./linked run -- true
    [[ $output == *"/lib/libheapsip.so: No such file or directory" ]]
}

@test "the user's LD_PRELOAD stays, after ours" {
    LD_PRELOAD="libz.so.1 libm.so.6" run -0 heapsip run --quiet -- printenv LD_PRELOAD
    [[ $output == /*libheapsip.so:libz.so.1:libm.so.6 ]]
}

@test "a static COMMAND runs, and run says that it is unprofiled" {
    run -3 heapsip run --quiet -- puppet_static quit 3
    [[ $output == "heapsip: puppet_static is statically linked, so heapsip cannot be preloaded into it; it runs unprofiled" ]]
    printf '#!%s quit\n' "$PROGRAMS/puppet_static" >script
    chmod +x script
    run -0 heapsip run --quiet -- ./script
    [[ $output == *"statically linked"* ]]
    run -0 heapsip run --quiet -- /lib64/ld-linux-x86-64.so.2 "$PROGRAMS/puppet"
    [[ -z $output ]]
}

@test "a 32-bit COMMAND runs unprofiled, with one message" {
    run --separate-stderr heapsip run --quiet -- /lib32/libc.so.6
    [[ $stderr == "heapsip: /lib32/libc.so.6 is a 32-bit program, so"*"runs unprofiled" ]]
    [[ $status == 0 && $output == "GNU C Library"* ]]
}

@test "a setuid COMMAND runs, and run says that it is unprofiled" {
    cp /usr/bin/id id
    chown nobody id
    chmod u+s id
    run -0 --separate-stderr heapsip run --quiet -- ./id -un
    [[ $output == nobody && $stderr == "heapsip: ./id is setuid, so"* ]]
}

@test "as PID 1, run reaps orphans, passes signals on and writes the last profile" {
    exactly
    start unshare --pid --fork --mount-proc heapsip run -- \
        sh -c '(true &); sleep 0.3; ps -eo stat >states; exec puppet hold 9 touch ready await go'
    eventually exists ready
    run -1 grep Z states
    kill -TERM "$(pgrep -P "$pid")"
    wait "$pid" || [[ $? == 143 ]]
    [[ $(cumulative hold out/puppet.*/*.final.pb.gz) == 9000000 ]]
}

@test "as PID 1, run also writes the last profiles of the descendants that end with it" {
    exactly
    run -0 unshare --pid --fork --mount-proc heapsip run -- \
        sh -c 'puppet hold 50 touch ready await go & until [ -e ready ]; do sleep 0.05; done'
    [[ $output == *"50.0 MB live at the end"* && $output != *"still run"* ]]
    [[ $(cumulative hold out/puppet.*/*.final.pb.gz) == 50000000 ]]
}

@test "two runs share an output folder and its collector, and each waits for its own profile" {
    start heapsip run -- puppet hold 30 touch ready await go
    eventually exists ready
    run -0 heapsip run -- puppet spread 10
    [[ $output == *branch* && $output != *" hold "* && $(collectors | wc -l) == 1 ]]
    [[ $(count 'out/*/*.final.pb.gz') == 1 ]]
    touch go
    wait "$pid"
    grep -q ' hold ' said
    is_empty ledgers
}

@test "a second run with --listen serves its own processes, and a port in use stops it" {
    start heapsip run -- puppet hold 30 touch ready await go
    eventually exists ready
    port=$(free_port)
    start heapsip run --listen "$port" -- puppet spread 10 touch second await go
    eventually exists second
    eventually curl -sf -o scraped.pb.gz "http://127.0.0.1:$port/debug/pprof/heap"
    (($(cumulative spread scraped.pb.gz) > 0 && $(cumulative hold scraped.pb.gz) == 0))
    run -2 heapsip run --listen "$port" -- puppet touch third
    [[ $output == *"in use"* && ! -e third ]]
    touch go
    wait "${started[@]}"
    [[ $(count 'out/*/*.final.pb.gz') == 2 ]]
    is_empty ledgers
}

@test "a service that is restarted at once gets its port back" {
    port=$(free_port)
    heapsip run --exec --listen "$port" -- puppet hold 1 sleep 200
    start heapsip run --exec --listen "$port" -- puppet spread 10 touch ready await go
    eventually eval 'exists ready || test -s said'
    [[ ! -s said ]]
    eventually curl -sf -o scraped.pb.gz "http://127.0.0.1:$port/debug/pprof/heap"
    (($(cumulative spread scraped.pb.gz) > 0))
}

@test "the summary names the holder at the peak if the heap was torn down, in the largest process" {
    exactly
    run -0 heapsip run -- sh -c 'puppet hold 40 spike 10 release; true'
    [[ $output == *"50.0 MB live at the peak"*"40.0 MB  80%  hold (puppet.c:"*"10.0 MB  20%  spike"* ]]
    [[ $output == *"2 processes have profiles; the largest has its own in out/puppet."* ]]
}

@test "the summary of a killed process shows its end, also after a higher peak" {
    exactly
    run -137 heapsip run -- puppet spike 90 hold 20 raise 9
    [[ $output == *"90.0 MB live at the peak"*" spike "*"20.0 MB live at the end"*" hold "* ]]
}

@test "the summary tells the holder from the call that failed" {
    exactly
    run -1 heapsip run -- puppet hold 40 overreach 1000000000000000 release quit 1
    [[ $output == *"40.0 MB live at the failure"*" hold "*"an allocation of 1.0 PB failed, called from overreach"* ]]
}

@test "the summary ends with the leak verdict" {
    # shellcheck disable=SC2046
    run -0 heapsip run --every 200ms -- puppet $(for _ in {1..100}; do echo hold 2 sleep 30; done)
    [[ ${lines[-1]} == *hold*leaks* ]]
}

@test "the summary says when the cgroup killed COMMAND for its memory" {
    make_cgroup 64M
    run "${LIMITED[@]}" heapsip run -- puppet fill 20 sleep 1000 fill 200
    outer="$status $output"
    run heapsip run --out inner -- "${LIMITED[@]}" puppet fill 20 sleep 1000 fill 200
    for summary in "$outer" "$status $output"; do
        [[ $summary == "137 "*"killed by SIGKILL"*"out-of-memory (OOM) kill; the limit is 67.1 MB"*" fill "* ]]
    done
    [[ $(fact memory_limit out/*/*.final.pb.gz) == 67108864 && $(fact oom_kills out/*/*.final.pb.gz) == 1 ]]
    run -137 heapsip run -- puppet sleep 300 raise 9
    [[ $output != *OOM* ]]
}

@test "Erlang gets its perf map only where that is safe and undecided" {
    flags=(-noshell -eval 'io:format("~s", [os:getenv("ERL_AFLAGS", "")]), halt().')
    [[ $(ERL_AFLAGS="+S 1" heapsip run --quiet -- erl "${flags[@]}") == "+JPperf map +S 1" ]]
    rm -f "/tmp/perf-$(fact pid out/beam*/*.final.pb.gz).map"
    [[ -z $(ERL_FLAGS="+JPperf false" heapsip run --quiet -- erl "${flags[@]}") ]]
    run -1 heapsip run --quiet -- printenv ERL_AFLAGS

    mkdir -p release/bin release/erts-11/bin
    echo 'an emulator without a JIT' >release/erts-11/bin/beam.smp
    printf '#!/bin/sh\n# starts erl\nprintenv ERL_AFLAGS\n' >release/bin/service
    chmod +x release/bin/service
    run -1 heapsip run --quiet -- release/bin/service
}

@test "where writable code is forbidden, Erlang runs without its perf map, and a note says so" {
    for sandbox in mdwe refuse kill; do
        run -0 no_writable_code "$sandbox" heapsip run --out "$sandbox" -- erl -noshell -eval 'io:format("ran~n"), halt().'
        [[ $output == ran*"note: "*"writable code is forbidden"* ]]
    done
}

#!/usr/bin/env bats
# `heapsip holders PID` leaves the process as it found it. holders_waits ends if any of its calls is disturbed.
# shellcheck disable=SC2154 # `start` sets $host
load support/common
load support/holders

is_free() {
    ! grep -E '^(State:.[tTZ]|TracerPid:.[1-9])' "/proc/$host"/task/*/status
}

is_stopped() {
    ! grep '^State:.[^T]' "/proc/$host"/task/*/status
}

has_counted() {
    kill -USR1 "$host" && [[ $(tail -n 1 host.out) == "signals $1" ]]
}

unharmed() {
    eventually is_free
    eventually has_counted "${1:-0}"
    run ! grep '^call' host.out
}

# Sends SIGNAL to the process group of `holders`, DELAY seconds after it has attached; with STOP, then waits for the
# host to run again. Prints how it ended.
interrupt() {
    "$PYTHON" - "$host" "$@" <<'PYTHON'
import os, signal, subprocess, sys, time
host, name, delay = sys.argv[1:]
def traced():
    return "TracerPid:\t0\n" not in open(f"/proc/{host}/status").read()
signal.signal(signal.SIGINT, signal.SIG_DFL)
holders = subprocess.Popen(["heapsip", "holders", host], stdout=subprocess.DEVNULL, process_group=0)
while not traced() and holders.poll() is None:
    pass
time.sleep(float(delay))
if holders.returncode is None:
    os.killpg(holders.pid, signal.Signals["SIG" + name])
while name == "STOP" and traced():
    time.sleep(0.05)
holders.send_signal(signal.SIGCONT)
print(holders.wait())
PYTHON
}

@test "calls that a stop makes fail with EINTR go on waiting" {
    start "$PROGRAMS/holders_waits"
    for _ in 1 2 3; do
        ask "$host"
        retains g_kept global 100
    done
    unharmed
}

@test "the process runs on when holders is interrupted or killed during the pause" {
    start "$PROGRAMS/holders_waits"
    for signal in KILL INT TERM; do
        for delay in 0 0.002 0.01; do
            interrupt "$signal" "$delay" >>statuses
            unharmed
        done
    done
    grep -qx -- -9 statuses
}

@test "the process runs on when holders is itself stopped during the pause" {
    start "$PROGRAMS/holders_waits"
    interrupt STOP 0
    unharmed
}

@test "no signal is lost or doubled" {
    start "$PROGRAMS/holders_waits"
    "$PYTHON" -c 'import os, signal, sys, time
sent = 0
while not os.path.exists("enough"):
    os.kill(int(sys.argv[1]), signal.SIGRTMIN)
    sent += 1
    time.sleep(0.0002)
print(sent)' "$host" >sent 3>&- &
    for _ in {1..6}; do
        heapsip holders "$host" >/dev/null || touch failed
    done
    touch enough
    wait $!
    [[ ! -e failed ]]
    unharmed "$(cat sent)"
}

start_under_filter() {
    HOST_LINGER_MS=600000 "$BUILD/tests/hosts/bin/limit_seccomp" >host.out 3>&- &
    host=$!
}

@test "a timed wait goes on under a seccomp filter that kills for restart_syscall" {
    start_under_filter
    is_waiting() { grep -qsE '^(202|98) ' "/proc/$host/syscall"; } # futex, on x86-64 and on arm64
    eventually is_waiting
    run -1 heapsip attach "$host" --for 100ms --out out --ledgers ledgers
    [[ $output == *"seccomp filter that might kill"* ]]
    eventually is_waiting
    ask "$host"
    eventually is_waiting
    # Without this capability, no filter can be read.
    setpriv --bounding-set -sys_admin heapsip holders "$host"
    eventually is_waiting
}

@test "a stopped process stays stopped" {
    start "$PROGRAMS/holders_heaps" arenas
    kill -STOP "$host"
    eventually is_stopped
    ask "$host"
    retains g_kept global 10
    eventually is_stopped
    kill -CONT "$host"
    eventually is_free
}

@test "pages shared after a fork stay shared" {
    start "$PROGRAMS/holders_heaps" forked
    ask "$host"
    retains g_kept global 10
    (($(awk '/^Shared_Dirty/ { print $2 }' "/proc/$host/smaps_rollup") > 9000))
}

@test "a copy that would not fit is refused before any pause" {
    start "$PROGRAMS/holders_heaps" arenas
    run -1 strace -f -o calls -e trace=ptrace prlimit --as=200000000 heapsip holders "$host"
    [[ $output == *"was not paused: its copy needs"* ]]
    run ! grep PTRACE calls
}

@test "missing permission, a debugger and a missing process each say what is wrong" {
    start "$PROGRAMS/holders_heaps"
    run -1 setpriv --bounding-set -sys_ptrace heapsip holders "$host"
    [[ $output == *"no ptrace permission"*"SYS_PTRACE"* ]]
    strace -qq -o /dev/null -p "$host" 3>&- &
    eventually grep -q "^TracerPid:.$!" "/proc/$host/status"
    run -1 heapsip holders "$host"
    [[ $output == *"process $! is tracing it"* ]]
    run -1 heapsip holders 2147483647
    [[ $output == *"no such process"* ]]
    run -2 heapsip holders 0
}

# How many times the page map was read or scanned while the process was paused.
looks_in_pause() {
    awk '/PTRACE_SEIZE/ { paused = 1 } paused && /pagemap>/ { looks++ } END { print looks + 0 }' calls
}

@test "the work in the pause follows the pages that were written, not the address space" {
    start "$PROGRAMS/holders_sparse" 64 read
    strace -fy -o calls -e trace=ptrace,pread64,ioctl heapsip holders --json "$host" >answer.json
    retains '.anonymous mappings.' mapping 5 0
    # Before Linux 6.7, pages of zeros are copied too.
    grep -q 'pagemap>.*ENOTTY' calls || holds '.copied < 45e6'
    (($(looks_in_pause) > 10 && $(looks_in_pause) < 250))
}

@test "so it does on a kernel that cannot scan the page map" {
    start "$PROGRAMS/holders_sparse" 64
    strace -fy -o calls -e trace=ptrace,pread64,ioctl -e inject=ioctl:error=ENOTTY heapsip holders --json "$host" >answer.json
    retains '.anonymous mappings.' mapping 5 0
    holds '.copied < 45e6'
    (($(looks_in_pause) > 10 && $(looks_in_pause) < 250))
}

@test "a copy that is over a limit is refused before any pause" {
    start "$PROGRAMS/holders_heaps" arenas
    run -1 strace -f -o calls -e trace=ptrace heapsip holders "$host" --longest-pause 1ms
    [[ $output == *"was not paused: to copy its 17"*"may be paused for only 1"*" ms" ]]
    run ! grep PTRACE calls
    run -1 strace -f -o calls -e trace=ptrace heapsip holders "$host" --room 100M
    [[ $output == *"was not paused: this needs"*"may take only"* ]]
    run ! grep PTRACE calls
    ask "$host" --longest-pause 10m --room 1G
    retains g_kept global 10
}

# strace holds up the copier during the pause, where it counts the cores for the second time.
@test "a copy that turns out too slow is abandoned, and the process runs on" {
    start "$PROGRAMS/holders_waits"
    run -1 strace -fq -o calls -e trace=ptrace,sched_getaffinity \
        -e inject=sched_getaffinity:delay_exit=3s:when=2 heapsip holders "$host" --longest-pause 2s
    [[ $output == *"was let go before its"*"may be paused for only 2"* || $output == *"did not stop within"* ]]
    grep -q PTRACE_DETACH calls
    unharmed
}

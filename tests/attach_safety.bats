#!/usr/bin/env bats
# `heapsip attach` leaves its host as it was. `make test-attach` runs the soak with 1,000 rounds.
# shellcheck disable=SC2154 # start_host sets host.
load support/common
load support/attach

touch_and_leave() {
    heapsip attach "$host" --stay --quiet --collector none
    heapsip detach "$host" 2>/dev/null
}

@test "every register of a thread that computes is restored" {
    start_host attach_hosts registers
    for _ in {1..5}; do
        touch_and_leave
    done
    is_unharmed
}

@test "waiting calls go on, and queued signals all arrive" {
    start_host holders_waits
    "$PYTHON" -c 'import os, signal, sys, time
for _ in range(500): os.kill(int(sys.argv[1]), signal.SIGRTMIN); time.sleep(0.001)' "$host" &
    for _ in {1..5}; do
        touch_and_leave
    done
    wait $!
    has_counted() { kill -USR1 "$host" && grep -qx 'signals 500' host.out; }
    eventually has_counted
    is_unharmed
}

is_intact() {
    : >host.out
    kill -USR1 "$host" && eventually grep -qE '^ready|^harm' host.out && grep -qx intact host.out
}

@test "errno, dlerror, the signal mask, the alternate stack, descriptors and children are as before" {
    start_host attach_hosts state
    touch_and_leave
    is_intact
}

@test "a fiber's small stack does not overflow" {
    start_host attach_hosts fiber
    touch_and_leave
    is_unharmed
}

has_tried() {
    (($(grep -c PTRACE_DETACH calls) >= 3 || $(grep -c nanosleep calls) >= 3))
}

@test "nothing is loaded inside a signal handler, the loader, the allocator or fork, but right after" {
    for place in in_handler in_loader in_allocator in_fork; do
        rm -f go && : >calls
        start_host attach_hosts "$place"
        strace -f -o calls -e ptrace,clock_nanosleep heapsip attach "$host" --stay --quiet --collector none 3>&- &
        eventually has_tried
        touch go
        wait $!
        eventually has_lost "$host"
        is_unharmed
    done
}

# traced INJECTION: attaches, while strace does that to the tracer's calls of ptrace.
traced() {
    strace -f -o calls -e ptrace -e "inject=ptrace:$1" heapsip attach "$host" --stay --quiet --collector none 3>&-
}

@test "a signal that comes while the thread is borrowed still ends its wait" {
    start_host attach_hosts wakeful
    traced delay_exit=50ms &
    eventually grep -q '^SigBlk:.fff' "/proc/$host/status"
    kill -USR1 "$host"
    wait $!
    eventually grep -q woken host.out
    is_unharmed
}

is_home() {
    ! grep -q '^SigBlk:.fff' "/proc/$host/status"
}

@test "the thread restores itself, at whichever call of ptrace its tracer is killed" {
    export MAY_BE_INTERRUPTED=1
    for case in state registers; do
        start_host attach_hosts "$case"
        for ((call = 1; call < 200; call++)); do
            traced "signal=KILL:when=$call" 2>said && break
            grep -q 'its tracer was killed' said
            eventually is_home
            [[ $case == registers ]] || is_intact
            is_unharmed
            has_no_ledger || heapsip detach "$host" 2>/dev/null
        done
        ((call > 25 && call < 200))
        heapsip detach "$host"
        is_unharmed
        kill "$host"
    done
}

@test "a busy host survives rounds of attach and detach, with kills at random moments" {
    "$PYTHON" "$ROOT/tests/support/attach_soak.py" 24 3>&-
}

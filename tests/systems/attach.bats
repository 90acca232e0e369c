#!/usr/bin/env bats
# Attaching on other versions of glibc, whose dlopen and loader differ.
# shellcheck disable=SC2154 # start_host sets host.
load ../support/common
load ../support/systems
load ../support/libcs
load ../support/attach

setup_file() {
    make_compilers
    "$LIBCS/glibc-cc" -O2 -g -w -D_GNU_SOURCE -pthread -fno-builtin -o "$LIBCS/attach_hosts" \
        "$ROOT/tests/programs/attach_hosts.c"
}

attach_works() {
    export PATH=$LIBCS:$PATH
    start_host attach_hosts leak
    grep -F "$(readlink -f "$LIBCS/current/libc.so.6")" "/proc/$host/maps"
    visit
    visit
    start_host attach_hosts state
    heapsip attach "$host" --for 100ms --quiet
    kill -USR1 "$host"
    eventually grep -qE '^intact|^harm' host.out
    is_unharmed
    for place in in_handler in_loader in_allocator in_fork; do
        start_host attach_hosts "$place"
        run -1 timeout --preserve-status -s INT 1 heapsip attach "$host"
        is_untouched
    done
    "$PYTHON" "$ROOT/tests/support/attach_soak.py" 24 3>&-
}

@test "attach works on glibc 2.17" {
    use_libc 2.17
    attach_works
}

@test "attach works on glibc 2.31" {
    use_libc 2.31
    attach_works
}

@test "attach works on glibc 2.41" {
    use_libc 2.41
    attach_works
}

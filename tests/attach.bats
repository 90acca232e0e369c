#!/usr/bin/env bats
# `heapsip attach` and `detach`: what they record, where they work, and what they refuse.
# shellcheck disable=SC2030,SC2031 # Each test has its own host.
load support/common
load support/attach

AS_NOBODY=(setpriv --reuid 65534 --regid 65534 --clear-groups)

# in_background ARGUMENTS...: attaches, as $attach.
in_background() {
    heapsip attach "$host" "$@" 2>said 3>&- &
    attach=$!
    started+=("$attach")
}

has_profiles() {
    (($(compgen -G 'out/*/*.periodic.pb.gz' | wc -l) >= $1))
}

is_judged() {
    [[ $(heapsip leaks --json out 2>/dev/null | jq -r .verdict) == "$1" ]]
}

@test "attach ends at Ctrl-C with run's verdict, and the process goes on without its ledger" {
    start_host attach_hosts leak
    in_background --every 100ms
    eventually has_profiles 25
    eventually is_judged leak
    kill -INT "$attach"
    wait "$attach"
    [[ $(tail -n 1 said) == 'heapsip: lose_block (attach_hosts.c:'*') leaks '*' an hour, and holds '* ]]
    grep -F "attach_hosts ($host) was still running" said
    has_no_ledger
    is_unharmed
    run ! exists 'ledgers/*.ledger'
}

@test "attach ends after --for, and with the process" {
    start_host attach_hosts steady
    run -0 heapsip attach "$host" --for 100ms
    exists "out/attach_hosts.*.$host.*/*.final.pb.gz"
    has_no_ledger
    in_background --out second
    eventually grep -q 'attached to' said
    kill -KILL "$host"
    wait "$attach"
    exists 'second/*/*.final.pb.gz'
    run ! grep 'still running' said
}

@test "wrong usage has status 2, and a process that is not there or not attached to, 1" {
    start_host attach_hosts steady
    run -2 heapsip attach soon
    run -2 heapsip attach "$host" --for soon
    run -2 heapsip attach "$host" --for 1s --stay
    run -2 heapsip attach "$host" --sample-bytes much
    run -1 heapsip attach 2147483647
    [[ $output == *'no such process'* ]]
    run -1 heapsip detach "$host"
    [[ $output == *'is not attached to'* ]]
    is_untouched
}

@test "attaching again reuses the library, and takes over from one that stayed" {
    start_host attach_hosts leak
    visit
    wc -l <"/proc/$host/maps" >mappings
    heapsip attach "$host" --stay --out first 3>&-
    visit
    eventually exists 'first/*/*.final.pb.gz'
    [[ $(grep -c 'r-xp.*libheapsip' "/proc/$host/maps") == 1 ]]
    (($(wc -l <"/proc/$host/maps") <= $(<mappings) + 2))
}

@test "if attach is killed, the recording ends all the same" {
    start_host attach_hosts steady
    in_background
    eventually grep -q 'attached to' said
    kill -KILL "$attach"
    eventually has_no_ledger
    eventually exists 'out/*/*.final.pb.gz'
    eventually is_unharmed
}

@test "Ctrl-C ends the search for a safe point" {
    start_host attach_hosts in_handler
    in_background
    eventually exists 'ledgers/*.lock'
    kill -INT "$attach"
    wait "$attach" || grep 'interrupted before its recording began' said
    is_untouched
}

@test "a process that runs under heapsip is read along with, and goes on recording" {
    start_host heapsip run --exec --out own -- attach_hosts leak
    eventually has_lost "$host"
    run -0 heapsip attach "$host" --for 200ms
    [[ $output == *'was started under heapsip'*'lose_block (attach_hosts.c:'* ]]
    (($(cumulative lose_block out/*/*.final.pb.gz) >= 1000000))
    run -0 heapsip attach "$host" --for 100ms --out own
    [[ $output == *'profiles are in own/'* ]]
    run -1 heapsip detach "$host"
    run ! exists 'own/*/*.final.pb.gz'
    has_lost "$host"
}

has_children() {
    [[ $(pgrep -c -P "$host") == "$1" ]]
}

@test "--children takes the workers, new forks are followed, and detach takes them all" {
    start_host attach_hosts prefork
    run -0 heapsip attach "$host" --for 100ms --out alone
    [[ $output == *'--children takes them too'* && $(compgen -G 'alone/*' | wc -l) == 1 ]]
    heapsip attach "$host" --children --stay --every 200ms 3>&-
    kill -USR1 "$host"
    eventually has_children 3
    for worker in $(pgrep -P "$host"); do
        eventually has_lost "$worker"
        eventually exists "out/*.$worker.*/*.periodic.pb.gz" # a small child gets no folder in its first second
    done
    heapsip detach "$host"
    for worker in $(pgrep -P "$host"); do
        has_no_ledger "$worker"
        (($(cumulative lose_block out/*."$worker".*/*.final.pb.gz) >= 1000000))
    done
    is_unharmed
}

@test "another user's process can be attached to, though it cannot read our files" {
    public=$(mktemp -d) && chmod 755 "$public" && cp "$PROGRAMS/attach_hosts" "$public"
    mkdir -m 700 private && cp -r "$BUILD/bin" "$BUILD/lib" private
    start_host "${AS_NOBODY[@]}" "$public/attach_hosts" leak
    PATH=$PWD/private/bin:$PATH visit
}

@test "a user can attach to their own process, twice" {
    public=$(mktemp -d) && chmod 777 "$public" && cp -r "$PROGRAMS/attach_hosts" "$BUILD/bin" "$BUILD/lib" "$public"
    chmod -R a+rX "$public" && cd "$public"
    start_host "${AS_NOBODY[@]}" ./attach_hosts leak
    for out in first second; do
        "${AS_NOBODY[@]}" bin/heapsip attach "$host" --for 100ms --out "$out" --ledgers ledgers 3>&-
        exists "$out/*/*.final.pb.gz"
    done
    is_unharmed
}

@test "a process in other mount, pid and user namespaces can be attached to, and nothing is left there" {
    for namespaces in '' '--user --map-root-user'; do
        # shellcheck disable=SC2086,SC2016
        start_host unshare $namespaces --mount --pid --fork --kill-child --mount-proc sh -c 'exec 9<"$1"
            for folder in /dev/shm "$2" "$3"; do mount -t tmpfs none "$folder"; done
            cp /proc/self/fd/9 /dev/shm/host && chmod +x /dev/shm/host && exec /dev/shm/host leak' \
            sh "$PROGRAMS/attach_hosts" "$BUILD" "$PWD"
        host=$(pgrep -P "$host")
        [[ ! -e /proc/$host/root$LIBRARY ]]
        visit
        heapsip attach "$host" --for 100ms --quiet
        [[ $(ls "/proc/$host/root/dev/shm") == host ]]
    done
}

@test "a process in a root without /proc can be attached to, and nothing is left there" {
    mkdir -p jail/tmp
    start_host attach_hosts jailed
    visit
    [[ $(find jail -mindepth 1) == jail/tmp ]]
}

@test "attaching works under MemoryDenyWriteExecute, and under a limit on file size" {
    for way in 'no_writable_code mdwe' 'no_writable_code refuse' 'prlimit --fsize=200000'; do
        # shellcheck disable=SC2086
        start_host $way attach_hosts leak
        visit
    done
}

@test "a filter that might kill is refused" {
    start_host no_writable_code kill attach_hosts leak
    is_refused 'seccomp filter that might kill it for calling mmap*heapsip run'
    is_untouched
    start_host attach_hosts strict
    is_refused 'strict mode'
    is_untouched
    start_host no_writable_code refuse attach_hosts leak
    is_refused 'only root outside any filter can read one' no_writable_code refuse
    is_untouched
}

@test "inside a container, its own filter is tried out, since it cannot be read there" {
    # shellcheck disable=SC2016
    local inside='attach_hosts steady >host.out & until grep -q ready host.out; do sleep 0.01; done
        heapsip attach $! --for 100ms; echo "status $?"; kill $! && wait $!'
    run -0 unshare --mount --pid --fork --mount-proc no_writable_code refuse sh -c "$inside"
    [[ $output == *'status 0' ]]
    exists 'out/*/*.final.pb.gz'
    run -0 unshare --mount --pid --fork --mount-proc no_writable_code kill sh -c "$inside"
    [[ $output == *'might kill it'*'status 1' ]]
}

is_traced() {
    grep -qE '^TracerPid:.[1-9]' "/proc/$host/status"
}

@test "a stopped or traced process is refused, and stays so" {
    start_host attach_hosts steady
    kill -STOP "$host"
    eventually grep -q '^State:.T' "/proc/$host/status"
    is_refused "is stopped*kill -CONT $host"
    grep '^State:.T' "/proc/$host/status"
    kill -CONT "$host"
    strace -o /dev/null -p "$host" 2>/dev/null 3>&- &
    started+=("$!")
    eventually is_traced
    is_refused "process $! is tracing it"
}

@test "a static program, one on musl, and one that we may not trace are refused" {
    printf %s 'int write(), pause(); void *dlopen();
        int main(int count) { count > 1 && dlopen("libm.so.6", 2); write(1, "ready", 5); return pause(); }' >idle.c
    cc -w -static idle.c -o static 2>/dev/null && musl-gcc -w idle.c -o musl
    start_host ./static
    is_refused 'is statically linked'
    start_host ./static with-libraries
    grep -q libc.so "/proc/$host/maps"
    is_refused 'is statically linked'
    start_host ./musl
    is_refused 'uses musl*heapsip run'
    public=$(mktemp -d) && chmod 755 "$public" && cp "$BUILD/bin/heapsip" "$public"
    start_host attach_hosts steady
    PATH=$public:$PATH is_refused 'no ptrace permission*sudo' "${AS_NOBODY[@]}"
    is_untouched
}

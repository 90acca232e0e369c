#!/usr/bin/env bats
# Each process of a tree has its own profiles, however it was made.
load support/common
load support/library

# For each final profile with any, the names of the functions that hold 16 MiB.
keepers() {
    local final
    for final in $(finals families); do
        heapsip top --json "$final" | jq -r '[.rows[] | select(.flat == 16777216) | .function] | sort | join(" ")'
    done | sed '/^$/d' | sort
}

INHERITED='child_frees parent_keeps
child_keeps grandchild_keeps parent_frees parent_keeps
child_keeps parent_frees parent_keeps'

@test "a fork child has what it inherited, and its frees are its own" {
    record -- "$PROGRAMS/families" fork
    equal "$(keepers)" "$INHERITED"
}

@test "so has a child that was made without the fork handlers" {
    record -- "$PROGRAMS/families" raw-clone
    eventually has_finals 3
    equal "$(keepers)" "$INHERITED"
}

@test "so has a child on a system that refuses madvise" {
    local error
    for error in EINVAL EPERM; do
        rm -rf out
        record -- strace -f -o /dev/null -e trace=madvise -e inject=madvise:error=$error "$PROGRAMS/families" fork
        equal "$(keepers)" "$INHERITED"
    done
}

@test "vfork, posix_spawn and exec each start an empty profile" {
    record -- "$PROGRAMS/families" spawn
    equal "$(keepers)" $'image_keeps\nimage_keeps\nimage_keeps\nparent_keeps'
}

daemon_is_written() {
    keepers | grep -qx 'child_keeps parent_keeps'
}

@test "a daemon is profiled after run has returned" {
    record -- "$PROGRAMS/families" daemon
    eventually daemon_is_written
}

@test "a daemon is profiled under plain preload" {
    preloaded "$PROGRAMS/families" daemon
    eventually daemon_is_written
}

@test "2,000 forks that end at once make one more ledger, and leave no folder for what they inherited" {
    HEAPSIP_SEED=1 HEAPSIP_COLLECTOR=none preloaded "$PROGRAMS/families" many
    equal "$(compgen -G 'ledgers/*.ledger' | wc -l)" 2
    rm -r ledgers
    record -- "$PROGRAMS/families" many
    # Only the first child has a ledger, and a busy machine may hold it up for a second.
    (($(finals | wc -l) <= 2))
    equal "$(keepers | uniq)" parent_keeps
}

@test "a child that has put off its ledger has what it inherited, and its frees are its own" {
    record -- "$PROGRAMS/families" waiting
    equal "$(keepers | grep child_)" "$INHERITED"
}

@test "a child that has put off its ledger leaves a profile when it is killed" {
    record -- "$PROGRAMS/families" killed
    daemon_is_written
}

@test "a child that has put off its ledger makes it before it confines itself" {
    record -- "$PROGRAMS/families" confined
    equal "$(keepers | xargs)" "child_keeps child_keeps child_keeps"
}

@test "the collector stays for a daemon that has put off its ledger, and then leaves" {
    run heapsip run --out out --ledgers ledgers -- "$PROGRAMS/families" quiet-daemon
    [[ $output == *"1 of its descendants still run"* ]]
    sleep 1 # longer than it waits for an exec
    touch go
    eventually daemon_is_written
    has_left() { ! exists 'ledgers/*.lock'; }
    eventually has_left
}

living_are() {
    [[ $(heapsip ps --json --ledgers ledgers | jq '.processes | length') == "$1" ]]
}

@test "daemons and a pool of workers are profiled although they never allocate" {
    preloaded "$PROGRAMS/families" idle-daemons
    eventually living_are 2
    preloaded "$PROGRAMS/families" idle-workers 3>&- &
    eventually living_are 103
    touch go
    eventually living_are 0
}

@test "under plain preload, what a child without a ledger starts is known as a descendant" {
    preloaded "$PROGRAMS/families" spawning-children
    is_done() { ! exists 'ledgers/*.ledger'; }
    eventually is_done
    # A process that a busy machine holds up for a second rightly leaves a folder.
    (($(finals true | wc -l) < 10))
}

@test "a child that is forked after setuid has its profile" {
    record -- "$PROGRAMS/families" change-user
    equal "$(keepers)" $'child_keeps parent_keeps\nparent_keeps'
}

@test "a program that is started as another user has its profile" {
    local open_folder
    open_folder=$(mktemp -d /tmp/heapsip-test.XXXXXX)
    cp -r "$BUILD/bin" "$BUILD/lib" "$PROGRAMS/families" "$open_folder"
    chmod -R a+rX "$open_folder"
    PATH=$open_folder/bin:$PATH run record -- setpriv --reuid 65534 --regid 65534 --clear-groups \
        "$open_folder/families" image
    rm -r "$open_folder"
    equal "$status $(keepers)" "0 image_keeps"
}

@test "a chrooted process keeps its profile, and a child that can have none is counted" {
    run heapsip run --out out --ledgers ledgers -- "$PROGRAMS/families" jail
    equal "$status $(keepers)" "0 parent_keeps"
    [[ $output == *"1 fork"* ]]
    equal "$(ls -A jail)" ""
}

@test "a child that has no ledger passes none on" {
    HEAPSIP_COLLECTOR=none preloaded "$PROGRAMS/families" no-descriptors
    equal "$(compgen -G 'ledgers/*.ledger' | wc -l)" 1
}

@test "a fork under a filter that kills for opening a file survives" {
    record -- "$PROGRAMS/families" sandbox
    equal "$(keepers)" parent_keeps
}

@test "a filter that the kernel refuses costs no child its profile" {
    record -- "$PROGRAMS/families" probe
    equal "$(keepers)" "$INHERITED"
}

@test "PID 1 and its children start no collector, and collect writes their profiles" {
    run unshare --pid --fork --mount-proc env LD_PRELOAD="$LIBRARY" HEAPSIP_OUT="$PWD/out" \
        HEAPSIP_LEDGERS="$PWD/ledgers" "$PROGRAMS/families" init
    equal "$status ${#lines[@]}" "0 1"
    [[ $output == *"heapsip run"*"heapsip collect"* ]]
    heapsip collect --once --out out --ledgers ledgers
    equal "$(keepers)" $'image_keeps\nparent_keeps'
}

@test "a host whose first child will be PID 1 starts no collector, and can fork" {
    run unshare --pid env LD_PRELOAD="$LIBRARY" HEAPSIP_OUT="$PWD/out" HEAPSIP_LEDGERS="$PWD/ledgers" \
        "$PROGRAMS/families" fork
    equal "$status ${#lines[@]}" "0 1"
    heapsip collect --once --out out --ledgers ledgers
    equal "$(keepers)" "$INHERITED"
}

@test "a host that is PID 1 is profiled under run" {
    record -- unshare --pid --fork --mount-proc "$PROGRAMS/families" init
    equal "$(keepers)" $'image_keeps\nparent_keeps'
}

@test "a build of 2,000 short processes leaves few folders and no ledger" {
    # shellcheck disable=SC2016
    printf 'all: $(shell seq 2000)\n%%:\n\t@/bin/true\n' >Makefile
    MAKEFLAGS='' record -- make -r -j4 all
    # A process that a busy machine holds up for a second rightly leaves one.
    (($(finals | wc -l) < 20))
    exists 'out/make.*'
    run ! exists 'ledgers/*.ledger'
}

@test "under plain preload a bad value gives one line and the default" {
    run preloaded env HEAPSIP_SAMPLE_BYTES=$'lots\e[2J' "$PROGRAMS/families" image
    equal "$status ${#lines[@]}" "0 1"
    [[ $output == *'HEAPSIP_SAMPLE_BYTES=lots?[2J'* ]]
    eventually has_finals 1 families
    equal "$(fact sample_bytes "$(finals families)")" 524288
}

@test "a ledger folder that another user planted is refused, and the host runs on" {
    mkdir elsewhere
    ln -s elsewhere ledgers
    chown -h 65534 ledgers
    run preloaded "$PROGRAMS/families" image
    equal "$status $(ls -A elsewhere)" "0 "
    [[ $output == *"not a private folder"* ]]
}

@test "two copies of the library make one profile" {
    cp "$LIBRARY" copy.so
    record -- env LD_PRELOAD="$LIBRARY:$PWD/copy.so" "$PROGRAMS/families" image
    equal "$(finals families | wc -l) $(keepers)" "1 image_keeps"
}

@test "a ledger folder named through a long detour leaves the program's path intact" {
    record -- env HEAPSIP_LEDGERS="$PWD/ledgers/$(printf 'x%.0s' {1..250})/.." "$PROGRAMS/families" image
    equal "$(keepers)" image_keeps
}

@test "a program that is built with gcc's ThreadSanitizer runs, and is profiled" {
    record -- setarch --addr-no-randomize "$PROGRAMS/families_sanitized" image
    equal "$(cumulative image_keeps "$(finals families_sanitized)")" $((16 * MIB))
}

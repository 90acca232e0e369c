#!/usr/bin/env bats
# The programs of tests/hosts/, which profilers break. `make test-hosts` runs each of these ten times in a row.
load support/common

rounds() {
    for _ in $(seq "${HOST_ROUNDS:-1}"); do
        "$ROOT/tests/library/hosts-round" "$@"
    done
}

@test "no host is harmed under run, at the default interval" {
    rounds run default
}

@test "no host is harmed under run, at 4 KiB" {
    rounds run 4K
}

@test "no host is harmed under plain preload, at the default interval" {
    rounds preload default
}

@test "no host is harmed under plain preload, at 4 KiB" {
    rounds preload 4K
}

@test "no host is harmed by being attached to and detached from, at 4 KiB" {
    rounds attach 4K
}

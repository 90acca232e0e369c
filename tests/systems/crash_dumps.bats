#!/usr/bin/env bats
# The tests of tests/holders_erlang.bats, on dumps that newer releases of OTP write.
load ../support/common
load ../support/systems

# dumps_are_read RELEASE PATTERN COUNT
dumps_are_read() {
    OTHER_ERLANG=$(conda_environment "erlang=$1")
    OTHER_ERLANG=$OTHER_ERLANG run bats --tap --filter "$2" "$ROOT/tests/holders_erlang.bats"
    echo "$output"
    [[ $status == 0 && ${lines[0]} == "1..$3" ]]
}

@test "OTP 26 to 29" {
    for release in 26 27 28 29; do
        dumps_are_read "$release" 'sub-binaries|dictionaries|atoms' 3
    done
}

# bats test_tags=ci
@test "OTP 29, in short" {
    dumps_are_read 29 dictionaries 1
}

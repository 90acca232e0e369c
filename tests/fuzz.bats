#!/usr/bin/env bats
load support/common

@test "every fuzzer survives a short seeded run" {
    run -0 env -u MAKEFLAGS make -s -C "$ROOT" -j"$(nproc)" BUILD="$(realpath --relative-base="$ROOT" "$BUILD")" fuzz-briefly
    targets=("$ROOT"/tests/fuzz/*_fuzz.c)
    [ "$(grep -c ': Done [0-9]* runs' <<<"$output")" = "${#targets[@]}" ]
}

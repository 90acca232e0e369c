#!/usr/bin/env bats
load ../support/common
load ../support/systems

# bats test_tags=ci
@test "the hosted workflow passes actionlint, and calls .ci/run" {
    "$(conda_environment actionlint)/bin/actionlint" "$ROOT"/.github/workflows/*.yml
    grep -qx ' *\.ci/run' "$ROOT/.github/workflows/ci.yml"
}

#!/usr/bin/env bats
load ../support/common
load ../support/stories
load ../support/foreign
load ../support/systems

@test "cgo under Go 1.26" {
    PATH=$(conda_environment go=1.26)/bin:$PATH
    go version | grep go1.26
    go_story
}

#!/usr/bin/env bats
# Rust allocates through malloc, below many frames of its standard library.
load support/common
load support/stories

@test "a cache that is dropped at exit is blamed on the user's method, in debug and release" {
    for build in debug release; do
        rm -rf out
        profile --sample-bytes 64K -- "$PROGRAMS/rust_story_$build"
        blames rust_story::Cache::remember_reply 80000000 13
        grep -q 'remember_reply (rust_story.rs:11)' summary
        jq -e '.leaks[0].stack | any(startswith("rust_story::main"))' verdict.json
    done
}

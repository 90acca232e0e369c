#!/usr/bin/env bats
# Two pairs of benchmarks/services.bench, which fails unless each leak is found and each twin is cleared.
load support/common

pair() {
    "$ROOT/benchmarks/services.bench" --seconds 10 --out out "$1" | tee table
    grep -q '1 of 1 leaks found, 1 of 1 twins cleared' table
}

@test "keys that never expire are a leak in Redis, and keys that expire are none" {
    pair redis
}

@test "growth of Go's own heap is unexplained, and a bounded map is no leak" {
    pair go
}

#!/usr/bin/env bats
# The stories of tests/erlang.bats, tests/scripts.bats and tests/holders_scripts.bats on other versions of each runtime,
# from conda-forge. Debian's own, which `make test` runs, are the oldest Erlang and Ruby that heapsip supports.
load ../support/common
load ../support/systems

# erlang PACKAGE [PATTERN]
erlang() {
    OTHER_ERLANG=$(conda_environment "$1")
    OTHER_ERLANG=$OTHER_ERLANG bats --filter "^erlang: .*(${2:-.})" "$ROOT/tests/erlang.bats" | has_passed
}

# ruby PACKAGE [PATTERN]
ruby() {
    OTHER_RUBY=$(conda_environment "$1")/bin/ruby
    OTHER_RUBY=$OTHER_RUBY bats --filter "^ruby: .*(${2:-.})" "$ROOT/tests/"{scripts,holders_scripts}.bats | has_passed
}

# python PACKAGE [PATTERN]
python() {
    OTHER_PYTHON=$(conda_environment "$1")/bin/python3
    OTHER_PYTHON=$OTHER_PYTHON bats --filter "^python: .*(${2:-.})" "$ROOT/tests/"{scripts,holders_scripts}.bats | has_passed
}

# Reads the output of bats: some tests ran, and all of them passed.
has_passed() {
    awk '{ print } /^1\.\./ { planned = substr($0, 4) + 0 } /^ok / { passed++ } END { exit !planned || passed != planned }'
}

# holds FUNCTION BYTES PERCENT [TOP_ARGUMENTS...]
holds() {
    within "$(cumulative "$1" "${@:4}" out)" "$2" "$3"
}

@test "OTP 26" { erlang erlang=26; }
@test "OTP 27" { erlang erlang=27; }
@test "OTP 28" { erlang erlang=28; }
@test "OTP 29" { erlang erlang=29; }

# bats test_tags=ci
@test "OTP 29, in short" { erlang erlang=29 'headers|gen_server'; }

# bats test_tags=ci
@test "a stripped OTP 29 leaves a note, which the verdict repeats, and its advice works" {
    cp -a "$(conda_environment erlang=29)/lib/erlang" root
    strip root/erts-*/bin/beam.smp
    root/bin/erlc "$ROOT/tests/workloads/binary_hold.erl"
    export ERL_ROOTDIR=$PWD/root WORKLOAD_SECONDS=0
    heapsip run --quiet --out out -- root/bin/erl -noshell -s binary_hold main
    heapsip leaks out | tr '\n' ' ' | grep "Erlang's heaps are unseen: .*stripped.*+Mea min"
    rm -r out
    ERL_FLAGS='+Mea min' heapsip run --quiet --out out --budget 0 -- root/bin/erl -noshell -eval '
        put(kept, binary:copy(<<0>>, 50000000)), halt().'
    holds erl_eval:do_apply/7 50000000 5 --heap malloc
}

@test "Elixir on the newest OTP" {
    OTHER_ERLANG=$(conda_environment elixir)
    OTHER_ERLANG=$OTHER_ERLANG bats --filter '^elixir:' "$ROOT/tests/erlang.bats" | has_passed
}

@test "Ruby 3.2" { ruby ruby=3.2; }
@test "Ruby 3.3" { ruby ruby=3.3; }
@test "Ruby 3.4" { ruby ruby=3.4; }
@test "Ruby 4.0" { ruby ruby=4.0; }

# bats test_tags=ci
@test "Ruby 4.0, in short" { ruby ruby=4.0 'event log|classes|each way'; }

@test "the labels that the stories expect are those that Ruby 3.4 prints" {
    "$(conda_environment ruby=3.4)/bin/ruby" "$ROOT/tests/scripts/labels.rb" | LC_ALL=C sort |
        diff "$ROOT/tests/scripts/labels.txt" -
}

@test "Python 3.8" { python python=3.8; }
@test "Python 3.14" { python python=3.14; }
@test "Python 3.15" { python python=3.15; }
@test "free-threaded Python 3.13" { python python-freethreading=3.13; }
@test "free-threaded Python 3.14" { python python-freethreading=3.14; }

# bats test_tags=ci
@test "the oldest, the newest and a free-threaded Python, in short" {
    for package in python=3.8 python=3.15 python-freethreading=3.14; do
        python "$package" 'counted once|several threads|each way'
    done
}

@test "Python's mimalloc is sampled in a build with the GIL too" {
    PYTHONMALLOC=mimalloc python python=3.15 'counted once|several threads|used again|each way'
}

@test "a free-threaded Python under its debugging allocator runs on, with a note" {
    heapsip run --quiet --out out -- "$(conda_environment python-freethreading=3.14)/bin/python3" -X dev -c '
import gc
kept = [[n] for n in range(100_000)]
gc.collect()'
    heapsip leaks out | grep "Python's own heap is unseen"
}

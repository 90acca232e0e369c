#!/usr/bin/env bats
# Ruby and Python. OTHER_RUBY and OTHER_PYTHON name interpreters to try in the place of Debian's.
load support/common

setup() {
    enter_scratch_folder
    RUBY=${OTHER_RUBY:-/usr/bin/ruby}
    PYTHON=${OTHER_PYTHON:-$PYTHON}
    SCRIPTS=$ROOT/tests/scripts
    EXTENSION=$PROGRAMS/libscript_extension.so
    export HEAPSIP_SEED=1 HEAPSIP_BUDGET=0 WORKLOAD_SECONDS=0 PYTHONDONTWRITEBYTECODE=1 LANG=C.UTF-8
}

record() {
    rm -rf out
    heapsip run --quiet --out out "$@"
}

# holds FUNCTION BYTES PERCENT [TOP_ARGUMENTS...]
holds() {
    within "$(cumulative "$1" "${@:4}" out)" "$2" "$3"
}

# covers BYTES TOP_ARGUMENTS...: the total is within about five of its own standard deviations, which are not huge.
covers() {
    heapsip top --json "${@:2}" | jq -e --argjson truth "$1" '{total, low, high} | debug |
        .total - 2.5 * (.total - .low) < $truth and $truth < .total + 2.5 * (.high - .total) and .low > .total / 3'
}

# is_at FUNCTION FILE:LINE
is_at() {
    heapsip top out | grep -E " $1 +$2\$"
}

# has_stack PATTERN: a stack of 20 MB or more ends so.
has_stack() {
    [[ -f stacks.folded ]] || heapsip convert out -o stacks.folded
    grep -qE "(^|;)$1 [0-9]{8,}\$" stacks.folded || { grep -E ' [0-9]{8,}$' stacks.folded | cut -c1-400 && false; }
}

# same_output COMMAND...: with no profiler, with the defaults, and at a short interval with and without --small-objects.
same_output() {
    "$@" >plain
    [[ -s plain ]]
    record -- "$@" | diff plain -
    HEAPSIP_SMALL_OBJECTS=0 record --sample-bytes 4K -- "$@" | diff plain -
    record --sample-bytes 4K --small-objects -- "$@" | diff plain -
}

# check_lines INTERPRETER FILE HEAD STATEMENT LEAK TAIL: functions that leak after ever more lines, some of them blank.
check_lines() {
    local lengths=(0 1 9 40 300 700) length line
    for length in "${lengths[@]}"; do
        echo "${3/NAME/leak_$length}"
        for ((line = 0; line < length; line++)); do
            if ((line % 300 < 150)); then echo "    $4"; else echo; fi
        done
        echo "    $5 # here"
        printf '    %s\n%s\n' "$4" "$6"
        echo "leak_$length(20000000)"
    done >"$2"
    record -- "$1" "$2"
    mapfile -t found < <(grep -n '# here' "$2" | cut -d: -f1)
    for line in "${!lengths[@]}"; do
        is_at "(Object#)?leak_${lengths[line]}" "$2:${found[line]}"
    done
}

@test "ruby: the event log is named, with its line" {
    record -- "$RUBY" "$ROOT/tests/workloads/event_log.rb"
    holds EventLog#record_event 160000000 25
    is_at EventLog#record_event event_log.rb:13
    (($(cumulative EventLog#format_status out) < 80000000))
}

@test "ruby: continuations are charged to the method that saves them" {
    record -- "$RUBY" "$ROOT/tests/workloads/callcc_leak.rb"
    holds Object#save_checkpoint 160000000 25
}

@test "python: large and small objects are named, with their lines, and counted once" {
    record -- "$PYTHON" "$ROOT/tests/workloads/response_cache.py"
    holds cache_response 120000000 25
    holds cache_tag 41000000 40
    is_at cache_response response_cache.py:22
    is_at cache_tag response_cache.py:26
    (($(cumulative render_page out) < 9000000))
    ! exists 'out/*/mmap/*' || (($(cumulative main --heap mmap out) == 0))
}

@test "ruby: lines are right in long methods" {
    check_lines "$RUBY" long.rb 'def NAME(size)' 'size += size.abs % 2' '(@kept ||= []) << "x" * size' end
}

@test "python: lines are right in long functions" {
    check_lines "$PYTHON" long.py $'def NAME(size, kept=[]):' 'size += abs(size) % 2' 'kept.append(b"x" * size)' ''
}

@test "ruby: script and native frames form one stack" {
    record -- "$RUBY" "$SCRIPTS/stacks.rb" "$EXTENSION"
    local each='(Array#each;)?'
    has_stack '<main>;Object#locked;leak_locked;extension_leak'
    has_stack '<main>;Object#unlocked;leak_unlocked;extension_leak'
    has_stack "Object#outer;call_back;block in Object#outer;Object#inner;${each}block in Object#inner;leak_locked;extension_leak"
    has_stack '<main>;Object#größe;Object#keep'
    has_stack "(Object#descend;${each}block in Object#descend;){60,}Object#descend;Object#keep"
    has_stack 'block in <main>;Object#in_thread;Object#keep'
    has_stack 'block in <main>;Object#in_fiber;Object#keep'
}

# tests/systems/runtimes.bats checks that labels.txt is what Ruby 3.4 prints.
@test "ruby: methods are named with their classes" {
    record -- "$RUBY" "$SCRIPTS/labels.rb"
    heapsip convert out -o stacks.folded
    grep -E ' [0-9]{8}$' stacks.folded | grep -o '<main>.*keep' | LC_ALL=C sort | diff "$SCRIPTS/labels.txt" -
}

@test "python: script and native frames form one stack" {
    record -- "$PYTHON" "$SCRIPTS/stacks.py" "$EXTENSION"
    local ctypes='([^;]*(ffi|ctypes|PyCFuncPtr|call_function|closure|Call)[^;]*;)+'
    has_stack "<module>;locked;${ctypes}extension_leak"
    has_stack "<module>;unlocked;${ctypes}extension_leak"
    has_stack "<module>;outer;${ctypes}extension_call_back;${ctypes}inner;locked;${ctypes}extension_leak"
    has_stack '<module>;größe;keep'
    has_stack '(descend;){200,}keep'
    has_stack '(Thread.)?run;in_thread;keep'
    has_stack '<module>;in_generator;keep'
}

# The tolerance is five standard deviations on Ruby 3.1.
@test "ruby: slots are sampled by default, also in a fork child that compacts them" {
    record -- "$RUBY" --disable-gems "$SCRIPTS/windows.rb"
    local profile child parent
    for profile in out/*/*.final.pb.gz; do
        if heapsip top "$profile" 2>&1 | grep 'block in <main>'; then child=$profile; else parent=$profile; fi
    done
    within "$(cumulative Object#keep_pair --heap ruby "$child")" 80000000 65
    (($(cumulative Object#make_garbage --heap ruby "$child") == 0))
    covers 200000000 --focus Object#work --heap ruby --type alloc_space "$parent"
}

# The tolerance is five standard deviations.
@test "ruby: slots that refill an emptied heap are sampled by default" {
    record -- "$RUBY" --disable-gems "$SCRIPTS/refill.rb"
    within "$(cumulative Object#keep_pair --heap ruby out/*/*.final.pb.gz)" 40000000 60
}

@test "ruby: YJIT and other tracers are left alone" {
    RUBY_YJIT_ENABLE=1 record -- "$RUBY" --disable-gems "$SCRIPTS/other_tracers.rb"
    holds Object#keep_pair 60000000 70 --heap ruby
}

@test "ruby: with small objects off, slots are blamed on nobody, with advice" {
    HEAPSIP_SMALL_OBJECTS=0 record --sample-bytes 4K -- "$RUBY" -e 'def grow(chain) = [chain]; kept = nil; 2_000_000.times { kept = grow(kept) }; exit!(0)'
    (($(cumulative Object#grow out) < 500000))
    ! exists 'out/*/mmap/*' || (($(cumulative Object#grow --heap mmap out) == 0))
    heapsip top out 2>&1 | grep -e --small-objects
}

@test "ruby: arrays that leave the transient heap are not charged to the method that is running" {
    record --sample-bytes 32K -- "$RUBY" "$SCRIPTS/moved.rb"
    local final=(out/*/*.final.pb.gz) moved
    moved=$(cumulative '[contents of small arrays, hashes and objects]' "${final[0]}")
    within $(($(cumulative Object#keep_scores --heap malloc "${final[0]}") + moved)) 32000000 10
    (($(cumulative Object#render "${final[0]}") < 1000000))
}

@test "ruby: --small-objects finds the slots that are kept, also after they have moved" {
    record --small-objects --sample-bytes 32K -- "$RUBY" "$SCRIPTS/small.rb"
    holds Object#keep_pair 20000000 20 --heap ruby
    (($(cumulative Object#make_garbage --heap ruby out) < 200000))
    record --small-objects --sample-bytes 32K -- "$RUBY" "$SCRIPTS/small.rb" 4
    within "$(cumulative Object#keep_pair --heap ruby out/*/*.final.pb.gz)" 12000000 20
}

@test "ruby: the sampling of slots gives way to Ractors" {
    for option in --quiet --small-objects; do
        record "$option" -- "$RUBY" -W0 -e '
            Array.new(100_000) { [] }
            ractors = Array.new(2) { Ractor.new { Array.new(20_000) { "x" * 2000 }.size } }
            exit(ractors.sum { |ractor| ractor.respond_to?(:value) ? ractor.value : ractor.take } == 40_000)'
        heapsip top out 2>&1 | grep Ractors
    done
}

@test "python: small objects are charged to their maker, not to who needed the arena, also in a fork child" {
    for option in --quiet --small-objects; do
        record "$option" --sample-bytes 32K -- "$PYTHON" "$SCRIPTS/small.py"
        local profiles=(out/*/*.final.pb.gz) profile
        ((${#profiles[@]} == 2))
        for profile in "${profiles[@]}"; do
            within "$(cumulative keep_tag --heap python "$profile")" 32000000 15
            (($(cumulative parse_request "$profile") < 3500000))
        done
    done
}

@test "python: objects of several threads are charged to their lines, and leave when another thread frees them" {
    record --sample-bytes 32K -- "$PYTHON" "$SCRIPTS/threads.py"
    holds keep_tag 32000000 20 --heap python
    is_at keep_tag threads.py:13
    (($(cumulative make_garbage out) < 1000000))
}

@test "python: dicts and lists that are used again are not charged to their first user" {
    record --sample-bytes 32K -- "$PYTHON" "$SCRIPTS/reuse.py"
    local reused
    reused=$(cumulative '[reused dicts, lists, tuples and floats]' out)
    (($(cumulative remember out) + reused > 20000000 && $(cumulative parse_request out) < 3000000))
}

@test "ruby: threads, forks, compaction, exceptions and shutdown are unharmed" {
    same_output "$RUBY" "$SCRIPTS/stress.rb" "$EXTENSION"
    (($(cumulative Object#work --type alloc_space out) > 1000000))
}

@test "python: threads, forks, exceptions and shutdown are unharmed" {
    same_output "$PYTHON" -W ignore "$SCRIPTS/stress.py" "$EXTENSION"
    (($(cumulative work --type alloc_space out) > 1000000))
}

@test "every allocation may be sampled, from start to end" {
    record --sample-bytes 1 --small-objects -- "$RUBY" --disable-gems -e 'def f = "x" * 9999; f'
    record --sample-bytes 1 --small-objects -- "$PYTHON" -c 'import json'
    PYTHONDEVMODE=1 record --sample-bytes 1 --small-objects -- "$PYTHON" -c 'import json'
}

@test "debian: Python under its debugging allocator is charged by the arena, with a note" {
    PYTHONDEVMODE=1 record -- "$PYTHON" "$SCRIPTS/threads.py"
    heapsip leaks out | tr '\n' ' ' | grep 'charged by the arena'
}

@test "debian: a share of Python's own tests gives the same results" {
    regression_tests() {
        "$@" "$PYTHON" -m test test_generators test_frame test_list test_tuple test_weakset test_coroutines |
            grep -E '^(All [0-9]+ tests OK|Tests result|[0-9]+ tests? [a-z]+)'
    }
    regression_tests >plain
    grep -q 'All 6 tests OK' plain
    regression_tests record --sample-bytes 4K --small-objects -- | diff plain -
}

@test "debian: an interpreter that is opened late is seen" {
    record -- "$PROGRAMS/embed_interpreter" libpython3.11.so.1.0 "$ROOT/tests/workloads/response_cache.py"
    holds cache_response 120000000 25
    holds cache_tag 41000000 40
    record -- "$PROGRAMS/embed_interpreter" libruby-3.1.so.3.1 "$ROOT/tests/workloads/event_log.rb"
    holds EventLog#record_event 160000000 25
}

@test "an unknown version or layout gives native frames and one message" {
    for version in 3.99.0 3.11.2 3.14.0a1; do
        PRETENDED_PYTHON="$version (main)" record -- "$PROGRAMS/future_interpreters"
        holds main 20000000 1
        heapsip top out >shown 2>&1
        [[ $(grep -c "Python $version is unknown" shown) == 1 && $(grep -c 'Ruby 9.9.0 is unknown' shown) == 1 ]]
        heapsip leaks out | grep "Erlang's heaps are unseen"
    done
}

#!/usr/bin/env bats
# `heapsip holders PID` in Python and Ruby terms. OTHER_RUBY and OTHER_PYTHON name interpreters to try in the place of
# Debian's.
# shellcheck disable=SC2154 # `start` sets $host
# shellcheck disable=SC2016 # the dollar signs are Ruby's and jq's
load support/common
load support/holders

setup() {
    enter_scratch_folder
    RUBY=${OTHER_RUBY:-/usr/bin/ruby}
    PYTHON=${OTHER_PYTHON:-$PYTHON}
    SCRIPTS=$ROOT/tests/scripts
    export HEAPSIP_SEED=1 PYTHONDONTWRITEBYTECODE=1 LANG=C.UTF-8
}

# keeps KIND PATH TYPE: one owner has that path, and the 2,000 objects of that type with their 2 MB. A stale pointer
# may give a few to another. Up to Python 3.10, a generator's frame is a step of its own.
keeps() {
    jq -e --arg kind "$1" --arg path "$2" --arg type "$3" '
        [.owners[] | select(.kind == $kind and (.path | join(" ") | gsub("\\.(gi|cr)_frame"; "")) == $path)]
        | length == 1 and (.[0] | .bytes > 2e6 and .bytes < 3.3e6
            and (first(.types[] | select(.type == $type)).objects | . > 1950 and . <= 2010))' largest.json >/dev/null ||
        { echo "for $2" && jq -c '.owners[] | [.bytes, .kind, .path, .types[:3]]' largest.json && return 1; }
}

# agrees ROOT: with what the interpreter wrote to expected.json. Its sizes leave out what allocators round up.
agrees() {
    jq -e --arg root "$1" --slurpfile expected expected.json '
        $expected[0] as $right | first(.owners[] | select(.root == $root))
        | (.bytes / $right.bytes | . > 0.99 and . < 1.2) and (.types | length >= 5)
            and all(.types[]; .objects / $right.types[.type | sub("^collections."; "")] | . > 0.995 and . <= 1)' \
        answer.json >/dev/null ||
        { cat expected.json && jq -c --arg root "$1" '.owners[] | select(.root == $root)' answer.json && return 1; }
}

ask_for_largest() {
    ask "$host"
    jq '{owners: .owners[:24]}' answer.json >largest.json
}

check_python() {
    ask_for_largest
    keeps global '__main__.AUDIT[…].payload' __main__.Item
    keeps global '__main__.BY_KEY[…].payload' __main__.Item
    keeps global '__main__.QUEUE[…].payload' __main__.Item
    keeps thread-local '__main__.LOCAL[…].session[…].payload' __main__.Item
    keeps global '__main__.RECORD.__dict__[…][…].payload' __main__.Item
    keeps global '__main__.GENERATOR.pending[…].payload' __main__.Item
    keeps global '__main__.ERRORS[…].__traceback__.tb_next.tb_frame.rows[…].payload' __main__.Item
    keeps global '__main__.counter.__closure__.seen[…].payload' __main__.Item
    keeps global '__main__.remember.__defaults__[…][…].payload' __main__.Item
    keeps class-variable '__main__.Größe.zählung[…].body' __main__.Slotted
    keeps cache '__main__.Pricer.price.keys()[…][…].payload' __main__.Item
    keeps thread 'thread in work().batch[…].payload' __main__.Item
    keeps thread 'thread in iterate()[…].payload' __main__.Item
    keeps task 'task serve().inbox[…].payload' __main__.Item
    keeps garbage '(garbage that the next collection frees)' __main__.Item
    keeps leaked '(references that C code never released).body' __main__.Slotted
    holds 'first(.holders[] | select(.root == "__main__.AUDIT")).retained > 2e6' # although a WeakSet lists it all
    holds '.notes == [] and .unreachable < 300e3'
    run -1 grep secret answer.json
}

check_ruby() {
    ask_for_largest
    keeps constant 'Shop::Orders::SEEN[…].@payload' Item
    keeps class-variable 'Shop::Orders.@@all[…].@body' Wide
    keeps class-variable 'Shop::Orders.@cache[…].@payload' Item
    keeps global '$audit[…].@payload' Item
    keeps global 'main.@memo[…].@payload' Item
    keeps global 'main.local[…].@payload' Item
    keeps constant 'COUNTER.seen[…].@payload' Item
    keeps constant 'FIBER.pending[…].@payload' Item
    keeps constant 'PAIRS[…].right' Pair
    keeps constant 'VARIED[…].@load' Varied
    keeps constant 'TAGGED.@tag[…].@payload' Item
    keeps constant 'RECORD.@…[…].@payload' Item
    keeps thread-local 'Thread.current[:session][…].@payload' Item
    keeps thread 'thread in work().batch[…].@payload' Item
    keeps garbage '(garbage that the next collection frees)' Wide
    holds 'first(.holders[] | select(.root == "Shop::Orders::SEEN")).retained > 2e6' # although a WeakMap lists it all
    holds '.notes == [] and .unreachable < 300e3'
    run -1 grep secret answer.json
    agrees MIXED
}

@test "python: each way to keep memory is named, and the totals are those of gc.get_referents" {
    start "$PYTHON" "$SCRIPTS/holders.py"
    check_python
    agrees __main__.MIXED
    heapsip holders "$host" | grep -F '2,000 __main__.Item'
}

@test "ruby: each way to keep memory is named, and the totals are those of ObjectSpace.dump_all" {
    start "$RUBY" "$SCRIPTS/holders.rb"
    check_ruby
}

# ask_for_site PATTERN: of the child of `heapsip run`, which then ends and so has its collector finish.
ask_for_site() {
    local pid
    pid=$(cut -d ' ' -f 2 host.out)
    ask "$pid" --site "$1"
    kill -KILL "$pid"
    wait "$host" || host=
}

@test "python: the sampled objects of a site are traced to their variable" {
    start heapsip run --quiet --out out --sample-bytes 32K --budget 0 --small-objects -- "$PYTHON" -c '
import os, time
def parse(number):
    return {"id": number + 0.5, "text": "x" * (600 + number % 2)}
ROWS = [parse(number) for number in range(20000)]
print("ready", os.getpid(), flush=True)
time.sleep(600)'
    ask_for_site '^parse$'
    holds '.sites[0].root == "__main__.ROWS" and .sites[0].bytes > 0.98 * ([.sites[].bytes] | add) and .sites[0].bytes > 14e6'
}

@test "ruby: the sampled objects of a site are traced to their variable" {
    start heapsip run --quiet --out out --sample-bytes 32K --budget 0 --small-objects -- "$RUBY" -e '
def parse(number) = [number, "x" * 700]
ROWS = Array.new(20_000) { parse(_1) }
GC.start
puts "ready #{$$}"
$stdout.flush
sleep 600'
    ask_for_site 'parse$'
    holds '.sites[0].root == "ROWS" and .sites[0].bytes > 0.98 * ([.sites[].bytes] | add) and .sites[0].bytes > 12e6'
}

# still_owns ROOT: in each of several copies, whatever the threads were doing.
still_owns() {
    for _ in 1 2 3; do
        ask "$host"
        holds "first(.owners[] | select(.root == \"$1\")).bytes | . > 5e6 and . < 7e6"
    done
}

@test "python: a heap in constant change gives the same owner" {
    start nice "$PYTHON" -c '
import threading, time
KEPT = [bytes(1000) for _ in range(5000)]
def churn():
    for _ in range(100000):
        rows = [{"id": str(number), "self": (lambda: number)} for number in range(500)]
        rows[0]["rows"] = rows
        time.sleep(0.001)
for _ in range(2):
    threading.Thread(target=churn).start()
print("ready", flush=True)'
    still_owns __main__.KEPT
}

@test "ruby: a heap in constant change gives the same owner" {
    start nice "$RUBY" -e '
KEPT = Array.new(5000) { "x" * 1000 }
threads = Array.new(2) { Thread.new { 100_000.times { Array.new(500) { |number| {id: number.to_s, self: -> { number }} }; sleep 0.001 } } }
puts "ready"
$stdout.flush
threads.each(&:join)'
    still_owns KEPT
}

@test "Python's other allocators" {
    for allocator in malloc debug; do
        PYTHONMALLOC=$allocator start "$PYTHON" "$SCRIPTS/holders.py"
        check_python
        stop
    done
}

@test "an embedded Python, whose program has its own copies of the interpreter's variables" {
    cat >embed.c <<<'#include <Python.h>
int main(int count, char **arguments) { return PyType_Type.tp_name ? Py_BytesMain(count, arguments) : 1; }'
    # shellcheck disable=SC2046 # several flags
    cc -fno-pie -no-pie embed.c -o embed $(pkg-config --cflags --libs python3-embed)
    readelf -r embed | grep -E '_COPY .*PyType_Type'
    start ./embed "$SCRIPTS/holders.py"
    ask_for_largest
    keeps global '__main__.AUDIT[…].payload' __main__.Item
}

@test "ruby: after a compaction, the stale words in C structures take nothing from a list" {
    start "$RUBY" -rostruct -e '
Node = Struct.new(:next, :data)
9000.times { $head = Node.new($head, "x" * 1000) }
RECORDS = Array.new(1000) { OpenStruct.new(a: 1) }
GC.compact
puts "ready"
$stdout.flush
sleep 600'
    ask "$host"
    holds '.owners[0] | .path == ["$head.next.data"] and first(.types[] | select(.type == "Node")).objects == 9000'
}

@test "the contents that Ruby 3.1 keeps in its transient heap count for their arrays" {
    start "$RUBY" -e '
GC.disable
ROWS = Array.new(10_000) { |number| (number..number + 99).map(&:itself).take(100).reverse }
puts "ready"
$stdout.flush
sleep 600'
    ask "$host"
    holds '.notes == [] and (first(.owners[] | select(.root == "ROWS")).bytes | . > 8.4e6 and . < 10e6)'
}

@test "Ruby on jemalloc" {
    LD_PRELOAD=libjemalloc.so.2 start "$RUBY" "$SCRIPTS/holders.rb"
    grep -q libjemalloc "/proc/$host/maps"
    check_ruby
}

# forge_python STATEMENT: changes what Python says of itself, in memory that is normally read-only.
forge_python() {
    start "$PYTHON" -c "
import ctypes, sys, time
def write(symbol, offset, value):
    with open('/proc/self/mem', 'r+b', 0) as memory:
        memory.seek(ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, symbol)) + offset)
        memory.write(value.to_bytes(4, 'little'))
KEPT = [bytes(1000) for _ in range(2000)]
$1
print('ready', flush=True)
time.sleep(600)"
    ask "$host"
    stop
    holds '.total > 2e6 and all(.owners[]; .root != "__main__.KEPT")'
}

@test "a Python that is unknown, or is not what it says, gets a note and no names" {
    forge_python "write('Py_Version', 0, 0x036300f0)"
    holds '.notes[0] | test("^Python.s variables and objects are not named: version 3.99 is unknown")'
    forge_python "write('Py_Version', 0, 0x030c00b1)"
    holds '.notes[0] | test("alpha or beta of 3.12")'
    forge_python "write('Py_Version', 0, 0x030d00f0)"
    holds '.notes[0] | test("this build of 3.13 has a layout that is unknown")'
}

@test "a Ruby that is unknown, or is not what it says, gets a note and no names" {
    for minor in 9 2 4; do
        start "$RUBY" -rfiddle -e '
KEPT = Array.new(2000) { "x" * 1000 }
File.open("/proc/self/mem", "r+b") { _1.pwrite([ARGV[0].to_i].pack("l"), Fiddle::Handle::DEFAULT["ruby_api_version"] + 4) }
puts "ready"
$stdout.flush
sleep 600' "$minor"
        ask "$host"
        stop
        holds '.total > 2e6 and all(.owners[]; .root != "KEPT")'
        holds '.notes[0] | test("^Ruby.s variables and objects are not named: .* unknown to heapsip")'
    done
}

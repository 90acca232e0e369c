#!/usr/bin/env bats
# `heapsip holders PID`: the owner of each block, and the path to where an owner's memory piles up.
# shellcheck disable=SC2154 # `start` sets $host
load support/common
load support/holders

check_fields() {
    ask "$host"
    owns db 20.96 'db.retains -> children -> topic.retained -> message.payload -> 1.0 kB block'
    holds '.owners[0].types[1:] | map([.type, .objects]) == [["topic", 20102], ["message", 20000]]'
    owns '.*latest' 11 # clang puts the function's name before it
    holds '.owners[1].path[1] == "message.payload"'
    owns g_table 9 'g_table.slots[…].value -> 9.0 kB block'
    owns g_items 8 'g_items -> handle.next -> item.name -> 8.0 kB block'
    owns g_jobs 10 'g_jobs -> hook.next -> job.input -> 20.0 kB block'
    owns t_queue 7 't_queue -> queue.lists[…] -> next -> link'
    owns g_either 6 'g_either -> 24 B block -> 6.0 MB block'
}

@test "a block goes to the program's variable, the pointer to its start, and the shorter path" {
    start "$PROGRAMS/holders_owners"
    ask "$host"
    owns g_after_libc 4
    owns g_by_start 2
    owns g_near 3
    retains '.shared.' shared 9
    heapsip holders "$host" -o tree.folded >/dev/null
    grep -q '^(shared);g_near;blocks up to 4.2 MB 30' tree.folded
    holds '.owners[] | select(.root == "g_near") | .retained == 0 and .kind == "global" and .blocks == 1'
    run -0 heapsip holders "$host"
    [[ ${lines[2]} == *" 21.0 MB "*" global "*" db" && $output == *"21.0 MB in db.retains -> children -> "* ]]
    [[ $output == *"20,102 topic"*"9.0 MB is reached from several roots"*"3.0 MB by g_"* ]]
}

@test "a stack counts only for what no variable reaches" {
    start "$PROGRAMS/holders_owners"
    ask "$host"
    owns g_copied 5
    retains g_copied global 5
    owns 'thread .* in main' 1
    retains 'thread .* in main' stack 1
}

@test "paths have the fields and types of DWARF, as gcc and clang write it, split, or in another file" {
    start "$PROGRAMS/holders_owners"
    check_fields
    stop
    for compiler in 'clang -gdwarf-5 -gsplit-dwarf' 'gcc -gdwarf-4 -fdebug-types-section'; do
        $compiler -O1 -I "$ROOT" -c -o program.o "$ROOT/tests/programs/holders_owners.c"
        gcc -o program program.o
        start ./program
        check_fields
        stop
    done
    strip -o stripped "$PROGRAMS/holders_owners"
    start ./stripped
    ask "$host"
    address=$(nm "$PROGRAMS/holders_owners" | awk '$3 == "db" { print $1 }')
    owns "stripped.$(printf 0x%x $((0x$address + 16))).*" 20.96
    holds '.notes[0] | test("variables of stripped have lost their names")'
    mkdir symbols
    objcopy --only-keep-debug --compress-debug-sections "$PROGRAMS/holders_owners" symbols/debug
    HEAPSIP_SYMBOLS=symbols check_fields
}

@test "the standard containers read as their elements, and a class as what it truly is" {
    start "$PROGRAMS/holders_containers"
    ask "$host"
    owns shop::pending 2 'shop::pending[…].note -> 10.0 kB block'
    owns shop::sorted 3.03 'shop::sorted[…].second.note -> 10.0 kB block'
    owns shop::recent 4.03 'shop::recent[…].note -> 10.0 kB block'
    owns shop::waiting 5.02 'shop::waiting[…][…].note -> 10.0 kB block'
    owns shop::listeners 6.04 'shop::listeners[…] -> shop::Recorder.tape -> 10.0 kB block'
    owns shop::server 7.08 'shop::server.by_number[…].second -> std::_Sp_counted_ptr_inplace<…>.note -> 10.0 kB block'
    stop
    start "$PROGRAMS/holders_rust"
    ask "$host"
    owns holders_rust::REGISTRY 10 'holders_rust::REGISTRY[…] -> 10.0 kB block'
}

@test "a variable without a name is told by the exported functions that use it" {
    cat >library.c <<'END'
#include <stdlib.h>
static void **latest;
void remember(void) { void **block = calloc(1, 1000); *block = latest; latest = block; }
END
    echo 'void remember(void); int main(void) { for (int i = 0; i < 5000; i++) remember(); write(1, "ready", 5); pause(); }' >main.c
    gcc -O2 -shared -fPIC -s -o libstripped.so library.c
    gcc -include unistd.h -o program main.c ./libstripped.so
    start ./program
    ask "$host"
    owns 'libstripped.so.0x[0-9a-f]+ .used in remember.' 5
}

@test "a stripped program's large variables are owners, told by the calls that get them and the texts beside them" {
    echo 'void *queue_new(void) { return calloc(1, 2000000); } void queue_push(void *queue) {}' >queue.c
    cat >main.c <<'END'
void *queue_new(void), queue_push(void *);
void *queue, *small;
struct { long count; void *pages; } classes[100];
__attribute__((noinline)) void grow(int class) {
    classes[class].count++;
    classes[class].pages = calloc(1, 100000);
    if (!classes[class].pages)
        fprintf(stderr, "no page for class %d\n", class);
}
int main(void) {
    queue = queue_new();
    small = malloc(100);
    for (int i = 50; i < 100; i++)
        grow(i);
    queue_push(queue);
    write(1, "ready", 5);
    pause();
}
END
    gcc -O2 -include stdlib.h -shared -fPIC -o libqueue.so queue.c
    place() { nm program | awk -v name="$1" '$3 == name { sub(/^0*/, "stripped.0x"); print $1 }'; }
    for flags in -pie '-fno-pie -no-pie' -fno-plt; do
        # shellcheck disable=SC2086 # several flags
        gcc -O2 $flags -include stdio.h -include stdlib.h -include unistd.h -o program main.c ./libqueue.so
        strip -o stripped program
        start ./stripped
        ask "$host"
        owns "$(place classes) .used beside .no page for class %d.." 5
        owns "$(place queue) .passed to queue_push." 2
        holds '.owners[:3] | map(.retained == .bytes) == [true, true, true]'
        holds '.owners[2].path[0] | test("^.unnamed globals of stripped. at 0x")'
        retains '.unnamed globals of stripped.' global 7
        stop
    done
}

@test "Crystal's objects have their classes, and with --debug their instance variables" {
    start "$PROGRAMS/holders_classes"
    ask "$host"
    owns Shop::Store::orders 11.09 'Shop::Store::orders -> Array(Shop::Order).buffer[…] -> Shop::Order.note -> String'
    holds '.owners[0].types[:4] | map([.type, .objects]) ==
        [["String", 5000], ["Hash(Int32, Int32)", 5000], ["Shop::Order", 5000], ["Array(String)", 5000]]'
    holds '.owners[1].types[0] | .type == "Shop::Receipt" and .objects == 30000'
    # These buffers have the size of an Order, and start with its number.
    holds '.owners[2] | .root == "Shop::Store::numbers" and .blocks == 4002 and all(.types[]; .type != "Shop::Order")'
    stop
    start "$WORKLOADS/session_leak"
    ask "$host"
    owns SessionCache::sessions 162 'SessionCache::sessions -> Hash(Int32, String) -> 1.0 MB block -> String'
    stop
    start "$WORKLOADS/session_leak_release"
    ask "$host"
    owns SessionCache::sessions 162 'SessionCache::sessions -> Hash -> 1.0 MB block -> String'
}

@test "under heapsip, a site has an owner even if several roots reach its memory" {
    start heapsip run --exec --quiet --sample-bytes 1 -- "$PROGRAMS/holders_owners"
    ask "$host" --site share
    holds '.owners[] | select(.root == "g_near") | .sites | map(.path) == [["g_near", "3.0 MB block"]]'
    run -0 heapsip holders "$host" --site add_topic
    [[ $output == *"from add_topic is held by db"*"db.retains -> children -> topic"* ]]
}

@test "past a limit there is a reason and no table" {
    start "$PROGRAMS/holders_owners"
    run -1 --separate-stderr heapsip holders --room 1M "$host"
    [[ -z $output && $stderr == *"may take only"* ]]
    run -1 --separate-stderr heapsip holders --longest-pause 1ms "$host"
    [[ -z $output && $stderr == *"paused for only"* ]]
    run -2 heapsip holders --room much "$host"
    run -2 heapsip holders --longest-pause 0s "$host"
}

@test "the edges of a heap that is all pointers must fit in the room too" {
    cat >program.c <<'END'
void **table;
int main(void)
{
    void *targets[] = {malloc(8), malloc(8)};
    table = malloc(80000000);
    for (int i = 0; i < 10000000; i++)
        table[i] = targets[i % 2];
    write(1, "ready", 5);
    pause();
}
END
    gcc -include stdlib.h -include unistd.h -o program program.c
    start ./program
    run -1 heapsip holders --room 140M "$host"
    [[ $output == *"may take only"* && $output != *"not paused"* ]]
    ask "$host" --room 300M
    owns table 80
}

@test "DWARF that does not fit in the room is left unread, with a note" {
    objcopy --dump-section .debug_str=strings "$PROGRAMS/holders_owners" program
    truncate -s +100M strings
    objcopy --update-section .debug_str=strings program
    objcopy --compress-debug-sections program
    start ./program
    ask "$host" --room 130M
    owns db 20.96
    holds '.owners[0].path[0] == "db" and any(.notes[]; test("DWARF of program was not read.*about 15[0-9.]* MB"))'
    ask "$host" --room 300M
    holds '.owners[0].path[0] == "db.retains" and .notes == []'
}

@test "a scan is given up when memory that it did not foresee passes the room" {
    head -c 40M /dev/zero | xz -0 >packed
    truncate -s 1M packed
    objcopy --strip-all --add-section .gnu_debugdata=packed "$PROGRAMS/holders_heaps" program
    start ./program
    run -1 heapsip holders "$host" --room 40M
    [[ $output == *"the scan was given up: it needs more memory than --room"* ]]
    ask "$host"
}

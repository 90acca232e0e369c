#!/usr/bin/env bats
# `--holders`: the collector finds a leak's owner by itself, and the history keeps it.
load support/common

# record OPTION... -- ARGUMENT...: starts held_leak under `run`, which is $runner.
record() {
    heapsip run --out out --ledgers ledgers --every 250ms --sample-bytes 64K "$@" 2>summary 3>&- &
    runner=$!
}

finish() {
    kill -KILL "$(pgrep -P "$runner" held_leak)"
    wait "$runner" || [[ $? == 137 ]]
}

teardown() {
    local pid
    for pid in $(heapsip ps --json --ledgers ledgers | jq '.processes[].pid') ${host:-}; do
        kill -KILL "$pid" 2>/dev/null || true
    done
    eventually bash -c '! compgen -G "ledgers/*.ledger" >/dev/null'
}

# is_stored FILTER: it is true of a stored answer for the leak, from when that was beyond doubt.
is_stored() {
    cat out/*/holders.json 2>/dev/null | jq -se "any(.[].leaks[]; .site == \"note_request\" and .leak_bytes > 20e6 and ($1))" >/dev/null
}

# verdict FILTER [OPTION...]
verdict() {
    heapsip leaks --json "${@:2}" out >verdict.json
    jq -e "$1" verdict.json >/dev/null || { cat verdict.json && return 1; }
}

@test "after SIGKILL, the summary, leaks and the report name the variable, and nothing of the heap is stored" {
    record --holders --longest-pause 60s -- "$PROGRAMS/held_leak" kept
    eventually is_stored .root
    finish
    grep 'note_request (held_leak.c:[0-9]*) leaks .*, held by g_journal\.$' summary
    verdict '.leaks[0].held_by | .root == "g_journal" and .kind == "global" and .bytes > 40e6 and .share > 0.9 and
        (.path[0] | startswith("g_journal")) and has("earlier_bytes") == false'
    verdict '.leaks[0] | .site == "main" and .held_by.root == "g_journal"' --skip note_request
    heapsip leaks out | grep '^  held by   g_journal'
    heapsip report out -o report.html
    grep -q 'held by g_journal' report.html
    run ! grep -r secret out/*/holders.json

    sed -i '1s/^/\xef\xbb\xbf\r\n/' out/*/holders.json
    verdict '.leaks[0].held_by.root == "g_journal"'
    truncate -s 50 out/*/holders.json
    verdict '.verdict == "leak" and .leaks[0].held_by == null and any(.notes[]; test("holders.json: is damaged"))'
}

@test "a process is scanned again only once the leak has doubled, and one worker stands for all" {
    HEAPSIP_HOLDERS=1 HEAPSIP_LONGEST_PAUSE=60s record -- "$PROGRAMS/held_leak" lost 3
    has_two_scans() {
        cat out/*/holders.json 2>/dev/null | jq '.leaks[] | select(.site == "note_request").leak_bytes' >>sizes
        (($(sort -u sizes | wc -l) >= 2))
    }
    eventually has_two_scans
    sort -un sizes | awk '{ print } NR > 1 && $1 < 2 * last { exit 1 } { last = $1 }'
    eventually is_stored .root
    heapsip leaks out | grep 'held by nothing: no pointer to these blocks is left'
}

@test "two sites of one name each have their own owner, and the owner of other callers is not borrowed" {
    for name in one other; do
        echo "void **g_$name;
            static void keep(void) { void **block = calloc(1, 50000); *block = g_$name; g_$name = block; }
            void step_$name(void) { keep(); }" >$name.c
    done
    echo 'void step_one(void), step_other(void);
        int main(void) { for (int i = 0; i < 10000; i++) { step_one(); step_other(); usleep(10000); } }' >main.c
    gcc -g -include stdlib.h -include unistd.h -o held_leak one.c other.c main.c
    record --holders --longest-pause 60s -- ./held_leak
    owners_are() {
        heapsip leaks --json copy | jq -c '[.leaks[] | select(.site == "keep")] | sort_by(.file) | map(.held_by.root)' | grep -Fx "$1"
    }
    has_both() {
        rm -rf copy && exists 'out/*/holders.json' && cp -r out copy && owners_are '["g_one","g_other"]'
    }
    eventually has_both
    finish

    stored=(copy/*/holders.json)
    jq '.leaks |= map(select(.root == "g_one") | del(.file))' "${stored[0]}" >without_files
    mv without_files "${stored[0]}"
    owners_are '["g_one",null]'
}

@test "a scan that would pause for too long is skipped, and the verdict says so" {
    record --holders --longest-pause 1ms -- "$PROGRAMS/held_leak" kept
    eventually is_stored '.skipped | test("1.0 ms|1 ms")'
    finish
    verdict '.leaks[0].held_by == null and any(.notes[]; test("What holds the blocks of note_request .* is unknown: .*paused"))'
}

@test "without --holders, a leaking process is never traced" {
    record -- "$PROGRAMS/held_leak" kept
    has_long_leak() {
        heapsip leaks --json out 2>/dev/null | jq -e 'any(.leaks[]; .site == "note_request" and .bytes > 30e6)' >/dev/null
    }
    eventually has_long_leak
    finish
    run ! exists 'out/*/holders.json'
}

@test "after attach, it says how much of the earlier memory hangs from the owner" {
    "$PROGRAMS/held_leak" kept 3>&- &
    host=$!
    eventually exists ready
    heapsip attach "$host" --holders --longest-pause 60s --out out --ledgers ledgers --every 250ms --sample-bytes 16K \
        2>summary 3>&- &
    attacher=$!
    eventually is_stored .root
    kill -TERM "$attacher"
    wait "$attacher"
    grep 'held by g_journal, which also holds about [0-9.]* MB from before heapsip attached\.$' summary
    verdict '.leaks[0].held_by | .earlier_bytes > 35e6 and .earlier_bytes < .bytes - 5e6'
}

#!/usr/bin/env bats
# Which function is blamed, in real programs: at each level of optimisation, stripped, and installed.
load support/common

SOURCES=$ROOT/tests/programs/sites

# record FOLDER COMMAND...
record() {
    HEAPSIP_SEED=1 heapsip run --quiet --sample-bytes 32K --out "$1" -- "${@:2}"
}

# sites FIELD TOP_ARGUMENTS...: that field of each site above 10 MB, the largest first.
sites() {
    heapsip top --json "${@:2}" |
        jq -r --arg field "$1" '[.rows | sort_by(-.as_site)[] | select(.as_site > 10e6) | .[$field]] | join(" ")'
}

# stripped FOLDER FLAGS...: builds FOLDER/service without symbols, and keeps them aside in FOLDER.symbols.
stripped() {
    mkdir "$1"
    cc -O2 "${@:2}" "$SOURCES/service.c" -o "$1/service"
    nm "$1/service" >"$1.symbols"
    strip "$1/service"
}

# offset_of FOLDER FUNCTION
offset_of() {
    printf 'service+0x%x' "0x$(awk -v name="$2" '$3 == name { print $1 }' "$1.symbols")"
}

@test "sites are the same at every level of optimisation, and a wrapper is none" {
    for level in 0 2 3; do
        cc -g "-O$level" "$SOURCES/service.c" -o service
        record "out$level" ./service
        [ "$(sites function "out$level")" = "remember open_session index_row" ]
    done
    [ "$(sites function --focus remember out2)" = remember ]
}

@test "--own and --skip move sites" {
    cc -g -O2 "$SOURCES/service.c" -o service
    record out ./service
    [ "$(sites function --own '^grab$' out)" = "grab open_session" ]
    [ "$(sites function --skip remember --skip index_row out)" = "main open_session" ]
    [ "$(heapsip diff --json --own '^grab$' out out | jq -r '.rows[0].site')" = grab ]
    run -2 heapsip top --skip '(' out
    [[ $output == *--skip* ]]
}

@test "without symbols, a wrapper's caller is blamed and a true site's is not" {
    stripped old -fno-inline
    record out old/service
    [ "$(sites function out)" = "$(offset_of old remember) $(offset_of old open_session) $(offset_of old index_row)" ]
}

@test "two stripped builds differ by what changed" {
    stripped old
    stripped new -DNEW_BUILD
    [ "$(offset_of old remember)" != "$(offset_of new remember)" ]
    record before old/service
    record after new/service
    heapsip diff --json before after >diff.json
    [ "$(jq -r '[.rows[] | select(.change | fabs > 8e6) | .site] | join(" ")' diff.json)" = "$(offset_of new new_feature)" ]
    within "$(jq --arg site "$(offset_of new index_row)" '.rows[] | select(.site == $site) | .old' diff.json)" 20e6 20
}

@test "a stripped build is compared with one that has names" {
    stripped old
    cc -g -O2 "$SOURCES/service.c" -o service
    record before old/service
    record after ./service
    for pair in "before after" "after before"; do
        heapsip diff --json "${pair% *}" "${pair#* }" >diff.json
        [ "$(jq -r '[.rows[] | select(.old > 8e6 and .new > 8e6) | .site] | sort | join(" ")' diff.json)" = "index_row login remember resume" ]
        jq -e 'all(.rows[]; .change | fabs < 8e6)' diff.json
    done
}

@test "SQLite's shell is blamed in its library, under a function that has a name" {
    record out sqlite3 :memory: 'create table t as select randomblob(500) from generate_series(1, 60000)' \
        ".system kill -9 \$PPID" || true
    heapsip top --json out | jq -e '.rows | max_by(.as_site) | .as_site > 20e6 and
        (.function | startswith("libsqlite3")) and (.named_caller | startswith("sqlite3"))'
    heapsip top out | grep 'libsqlite3.*  under sqlite3'
}

@test "overloads stay apart, with debug information and without" {
    for flag in -g -g0; do
        c++ -O1 "$flag" "$SOURCES/overloads.cc" -o overloads
        record "out$flag" ./overloads
        [ "$(sites label "out$flag")" = "add(int) add(char const*)" ]
        heapsip flamegraph "out$flag" -o graph.svg
        grep -F '<title>add(int) (60.0 MB' graph.svg
    done
    [ "$(heapsip diff --json out-g out-g0 | jq -c '[.rows[] | select(.old > 10e6) | .change]')" = '[0,0]' ]
}

@test "an installed application keeps its sites, and namesakes in two files stay apart" {
    packages=venv/lib/python3.11/site-packages
    mkdir -p "$packages"/{shop,codec}
    echo 'def decode(size): return bytes(size)' >"$packages/codec/__init__.py"
    for module in cart:60 orders:30; do
        printf 'import codec\ndef load(): return codec.decode(%d_000_000)\n' "${module#*:}" >"$packages/shop/${module%:*}.py"
    done
    printf 'import os\nfrom shop import cart, orders\nkept = cart.load(), orders.load()\nos._exit(0)\n' >"$packages/shop/__main__.py"
    PYTHONPATH=$PWD/$packages record out "$PYTHON" -m shop
    [ "$(sites label out)" = "load (cart.py) load (orders.py)" ]
    [ "$(sites label --own /codec/ out)" = decode ]
    heapsip flamegraph out -o graph.svg
    [ "$(grep -o '<title>load (' graph.svg | wc -l)" = 2 ]
}

@test "an interval is 0 to 0 only where that is exact" {
    cc -O2 "$SOURCES/service.c" -o service
    heapsip run --quiet --out sampled -- ./service
    heapsip run --quiet --out exact --sample-bytes 1 -- ./service
    [ "$(heapsip top --json --focus nothing sampled | jq -c '[.low, .high]')" = "[0,$((3 * 512 * 1024))]" ]
    [ "$(heapsip top --json --focus nothing exact | jq -c '[.low, .high]')" = '[0,0]' ]
    [ "$(heapsip diff --json --focus nothing exact sampled | jq -c '[.low, .high]')" = "[0,$((3 * 512 * 1024))]" ]
    [ "$(heapsip diff --json sampled sampled | jq -c '[.low, .high]')" = '[0,0]' ]
}

@test "a sum that is too large to count is refused" {
    echo 'main;work 9000000000000000000' >large.folded
    run -1 heapsip convert large.folded large.folded -o sum.pb.gz
    [[ $output == *"add up to more than"* ]]
}

#!/usr/bin/env bats
# Names, lines and sites in real builds. gperftools records the stacks, so that these tests need no collector.
load support/common
load support/dumps

FLAGS=(-O2 -fno-builtin -fno-optimize-sibling-calls)

# build COMPILER FLAGS...
build() {
    "$1" "${FLAGS[@]}" "${@:2}" -o program "$ROOT/tests/programs/symbols_sites.c"
}

# site_of SIZE
site_of() {
    printf 'heap profile: 0: 0 [0: 0] @ heapprofile\n' >nothing.heap
    heapsip diff nothing.heap exact.heap --json | jq -r --argjson size "$1" '.rows[] | select(.new == $size) | .site'
}

has_inlined_frames_and_lines() {
    [[ $(stack_of 1000) == *";main;cloned;keep_block" ]]
    heapsip convert exact.heap -o exact.pb.gz
    go tool pprof -raw exact.pb.gz >raw.txt
    local function line
    for function in keep_block cloned; do
        line=$(grep -n "LINE $function" "$ROOT/tests/programs/symbols_sites.c" | cut -d: -f1)
        grep -qF "$function $ROOT/tests/programs/symbols_sites.c:$line " raw.txt
    done
}

@test "functions, lines and inlined frames come from gcc and clang, DWARF 4 and 5" {
    for options in "gcc -gdwarf-4" "gcc -gdwarf-5 -gz" "gcc -g -flto -no-pie" "clang -gdwarf-4" "clang -gdwarf-5"; do
        echo "$options"
        read -ra words <<<"$options"
        build "${words[@]}"
        gperftools_dump ./program
        has_inlined_frames_and_lines
    done
}

@test "without DWARF the symbol table names a function, less the compiler's suffix" {
    build gcc
    nm program | grep -q ' cloned\.'
    gperftools_dump ./program
    [[ $(stack_of 1000) == *";main;cloned" ]]
}

@test "split DWARF is read where it was compiled or beside the program, and a note says if it is missing" {
    for options in "gcc -gdwarf-5" "gcc -gdwarf-4" "clang -gdwarf-5"; do
        echo "$options"
        read -ra words <<<"$options"
        rm -rf built && mkdir built
        (cd built && build "${words[@]}" -gsplit-dwarf && mv program ..)
        gperftools_dump ./program
        has_inlined_frames_and_lines
        split=$(basename built/*.dwo)
        mv "built/$split" .
        has_inlined_frames_and_lines
        rm "$split"
        mkfifo "built/$split"
        [[ $(stack_of 1000) == *";main;cloned" ]]
        heapsip top exact.heap | grep 'cannot be read for .*/program: .*symbols_sites.dwo'
    done
}

@test "DWARF compressed with zstd is read, and an unknown method gets a note" {
    build gcc -g -Wl,--compress-debug-sections=zstd
    readelf -tW program | grep -q ZSTD
    gperftools_dump ./program
    has_inlined_frames_and_lines
    offset=$(objdump -h program | awk '$2 == ".debug_info" { print $6 }')
    printf '\x09' | dd of=program bs=1 seek=$((0x$offset)) conv=notrunc status=none
    [[ $(stack_of 1000) == *";main;cloned" ]]
    heapsip top exact.heap | grep 'cannot be read for .*/program: its DWARF'
}

@test "the symbol table in .gnu_debugdata names functions, and a damaged one gets a note" {
    build gcc
    objcopy --only-keep-debug program table
    xz table
    strip program
    objcopy --add-section .gnu_debugdata=table.xz program
    gperftools_dump ./program
    [[ $(stack_of 1000) == *";main;cloned" ]]
    truncate -s -40 table.xz
    objcopy --update-section .gnu_debugdata=table.xz program
    [[ $(stack_of 1000) == *";program+0x"* ]]
    heapsip top exact.heap | grep 'cannot be read for .*/program: its .gnu_debugdata'
}

@test "a stripped program gives offsets that addr2line takes, never a neighbour's name" {
    build gcc -g -rdynamic -fno-toplevel-reorder
    cp program whole
    strip program
    gperftools_dump ./program
    [[ $(stack_of 2000) == *";main;exported" ]]
    stack=$(stack_of 3000)
    [[ $stack == *";main;program+0x"* ]]
    addr2line -fie whole "${stack##*+}" | grep -qx after_exported
}

@test "libc's debug file is found by build id, and public names win" {
    build gcc -g
    gperftools_dump ./program
    [[ $(stack_of 5000) == "_start;__libc_start_main;__libc_start_call_main;main;through_libc;strdup" ]]
}

@test "a debug link is followed, unless it leads to another build" {
    for identity in sha1 none; do
        build gcc -g -Wl,--build-id=$identity
        mkdir -p .debug
        objcopy --only-keep-debug program .debug/program.debug
        objcopy --strip-all --add-gnu-debuglink=.debug/program.debug program
        gperftools_dump ./program
        has_inlined_frames_and_lines
        gcc -g -O1 -Wl,--build-id=$identity -o .debug/program.debug "$ROOT/tests/programs/symbols_sites.c"
        [[ $(stack_of 1000) == *";program+0x"* ]]
    done
}

@test "debug data that dwz shares is found" {
    build gcc -g
    cp program twin
    dwz -m shared.debug program twin
    gperftools_dump ./program
    has_inlined_frames_and_lines
    mkdir store
    mv shared.debug store/
    mkfifo shared.debug
    [[ $(stack_of 1000) == *";main;cloned" ]]
    heapsip top exact.heap | grep 'cannot be read for .*/program: .*dwz'
    HEAPSIP_SYMBOLS=store has_inlined_frames_and_lines
}

@test "a program rebuilt after the dump gives offsets and a note" {
    build gcc -g
    gperftools_dump ./program
    build gcc -g -O0
    [[ $(stack_of 1000) == *";program+0x"* ]]
    heapsip top exact.heap 2>&1 | grep -q 'rebuilt since the dump'
}

@test "an inlined function is one site, however many copies of it there are" {
    build gcc -g
    gperftools_dump ./program
    [ "$(site_of 6000)" = keep_block ]
    [ "$(site_of 4000)" = merely_inlined ]
    [ "$(site_of 5000)" = through_libc ]
}

@test "C++ names are qualified and have no parameters, also when inlined, and pprof takes them as they are" {
    for compiler in g++ clang++; do
        $compiler -g "${FLAGS[@]}" -o program "$ROOT/tests/programs/symbols_classes.cc"
        gperftools_dump ./program
        [[ $(stack_of 1000) == *";main;(anonymous namespace)::Store::add;std::vector<"*">::reserve;"* ]]
        [ "$(site_of 1000)" = "(anonymous namespace)::Store::add" ]
        [ "$(site_of 2000)" = app::Cache::fill ]
        [ "$(site_of 3000)" = app::describe ]
        heapsip convert exact.heap -o exact.pb.gz
        rm program
        run --separate-stderr -0 go tool pprof -top -nodefraction=0 exact.pb.gz
        [[ -z $stderr && $output == *" (anonymous namespace)::Store::add (inline)"* ]]
    done
}

@test "Rust names lose their hash in both manglings, and the site skips the standard library" {
    cat >app.rs <<'RUST'
mod cache {
    #[inline(never)]
    pub fn keep(size: usize) -> Vec<u8> {
        std::iter::repeat(1).take(size).collect()
    }
}
fn main() {
    println!("{:p}", cache::keep(7000).leak());
}
RUST
    for options in "-g -O" "-g -Csymbol-mangling-version=v0" "-Cdebuginfo=0"; do
        read -ra words <<<"$options"
        /usr/bin/rustc "${words[@]}" app.rs
        gperftools_dump ./app
        [[ $(stack_of 7000) == *";app::main;app::cache::keep;"* ]]
        [ "$(site_of 7000)" = app::cache::keep ]
    done
}

# first_call PROGRAM SYMBOL: a dump with one row, at the first call in the function whose symbol begins so.
first_call() {
    local address offset start size
    address=$(objdump -d --no-show-raw-insn "$1" |
        awk -v symbol="<$2" '/>:$/ { inside = index($0, symbol) } called { print $1; exit } inside && /\tcall/ { called = 1 }')
    read -r offset start size < <(readelf -lW "$1" | awk '$1 == "LOAD" && $8 == "E" { print $2, $3, $6 }')
    printf 'heap profile: 1: 8 [1: 8] @ heapprofile\n1: 8 [1: 8] @ 0x%s\nMAPPED_LIBRARIES:\n%x-%x r-xp %x 0:0 0 %s\n' \
        "${address%:}" $((start & ~4095)) $(((start + size + 4095) & ~4095)) $((offset & ~4095)) "$1" >exact.heap
    heapsip convert exact.heap -o exact.pb.gz
    go tool pprof -raw exact.pb.gz
}

@test "Crystal methods have whole names and their own lines, in debug and release builds" {
    for program in "$BUILD"/tests/workloads/session_leak{,_release}; do
        first_call "$program" '*SessionCache::store_session' | grep 'SessionCache::store_session /.*/session_leak.cr:14 '
        [ "$(site_of 8)" = SessionCache::store_session ]
    done
    # Its calls all lie in methods that yield, which Crystal expands in place.
    first_call "$BUILD/tests/workloads/session_leak" '*SessionCache::bytes' | grep 'SessionCache::bytes /.*/session_leak.cr:1[78] '
}

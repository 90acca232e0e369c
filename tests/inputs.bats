#!/usr/bin/env bats
# Other producers' files, and `heapsip convert`.
load support/common
load support/dumps

total() {
    heapsip top --json "$@" | jq .total
}

# pprof_total TYPE FILE
pprof_total() {
    go tool pprof -symbolize=none -top -unit=B -sample_index="$1" "$2" | sed -n 's/.* of \([0-9]*\)B total$/\1/p'
}

@test "a gperftools dump gives pprof's totals and exact sites" {
    WORKLOAD_SECONDS=0 gperftools_dump "$BUILD/tests/workloads/warmup_vs_leak"
    [ "$(total exact.heap)" = "$(pprof_total inuse_space exact.heap)" ]
    [ "$(total --type alloc_space exact.heap)" = "$(pprof_total alloc_space exact.heap)" ]
    [ "$(cumulative log_request exact.heap)" = 48000000 ]
}

@test "a jemalloc dump is unsampled as jeprof does, and loses jemalloc's own frames" {
    program=$BUILD/tests/workloads/warmup_vs_leak
    WORKLOAD_SECONDS=0 jemalloc_dump 15 "$program"
    within "$(total jemalloc.heap)" "$(jeprof --text --show_bytes "$program" jemalloc.heap | awk '/^Total/ { print $2 }')" 0.001
    # 6,000 blocks of the size class 8,192; 15% is over six standard deviations.
    within "$(cumulative log_request jemalloc.heap)" 49152000 15
    [ "$(heapsip top --json jemalloc.heap | jq -r '.rows[0].function')" = new_block ]
}

@test "a dump with embedded names gives jeprof's functions and totals" {
    dump=$ROOT/tests/fuzz/seeds/heap_dump/symbolized
    jeprof --text --show_bytes "$dump" >jeprof.txt
    within "$(total "$dump")" "$(awk '/^Total/ { print $2 }' jeprof.txt)" 0.001
    within "$(cumulative Table::grow "$dump")" "$(awk '$6 == "Table::grow" { print $4 }' jeprof.txt)" 0.001
    heapsip convert "$dump" -o out.folded
    [ "$(sed 's/ [0-9]*$//' out.folded)" = $'main;0x401fff\nmain;Cursor::operator--;Table::grow;keep_rows' ]
}

@test "Java's heapz gives pprof's totals, functions and lines" {
    dump=$ROOT/tests/fuzz/seeds/heap_dump/heapz
    [ "$(total "$dump")" = "$(pprof_total inuse_space "$dump")" ]
    heapsip convert "$dump" -o out.pb.gz
    for file in "$dump" out.pb.gz; do
        go tool pprof -symbolize=none -top -lines -unit=B "$file" | sed -n '/flat%/,$p' >"${file##*/}.txt"
    done
    grep -q 'shop.Cart.add Cart.java:12$' heapz.txt
    diff heapz.txt out.pb.gz.txt
    head -n 5 "$dump" >cut.heap
    run -1 heapsip top cut.heap
    [[ $output == *"cut.heap: is cut short"* ]]
}

@test "values whose sum would wrap around are refused" {
    printf 'a;b 9223372036854775807\na;c 1\n' >huge.folded
    run -1 heapsip top huge.folded
    [[ $output == *"huge.folded: its values of samples are too large"* ]]
}

@test "Go's profiles, binary and text, give pprof's totals" {
    cat >main.go <<'GO'
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
)

var kept [][]byte

func main() {
	for i := 0; i < 5000; i++ {
		kept = append(kept, make([]byte, 10000))
	}
	runtime.GC()
	for debug, name := range []string{"go.pb.gz", "go.txt"} {
		file, _ := os.Create(name)
		pprof.Lookup("heap").WriteTo(file, debug)
	}
}
GO
    GOCACHE=$PWD/cache go run main.go
    [ "$(total go.pb.gz)" = "$(pprof_total inuse_space go.pb.gz)" ]
    [ "$(total --type alloc_space go.pb.gz)" = "$(pprof_total alloc_space go.pb.gz)" ]
    within "$(total go.txt)" "$(total go.pb.gz)" 10
    heapsip convert go.pb.gz -o go.folded
    [ "$(cumulative main.main go.folded)" = "$(cumulative main.main go.pb.gz)" ]
}

@test "convert sums its sources, which may be gzipped or piped" {
    printf 'main;a 1\nmain;b 2\n' >one.folded
    printf 'main;b 10\nmain;c 20\n' | gzip >two.gz
    heapsip convert one.folded two.gz - one.folded one.folded -o sum.pb.gz <<<'main;a 100'
    heapsip convert sum.pb.gz -o SUM.FOLDED
    [ "$(cat SUM.FOLDED)" = $'main;a 103\nmain;b 16\nmain;c 20' ]
    run --separate-stderr -0 go tool pprof -top sum.pb.gz
    [[ -z $stderr && $output == *"of 139 total"* ]]
}

@test "convert writes the chosen type, and speedscope opens at it" {
    printf 'heap profile: 1: 8 [3: 24] @ heapprofile\n1: 8 [3: 24] @ 0x11 0x21\n' >small.heap
    heapsip convert --type alloc_objects small.heap -o out.folded
    [ "$(cat out.folded)" = "0x20;0x10 3" ]
    heapsip convert --type alloc_space small.heap -o out.speedscope.json
    view='.profiles[.activeProfileIndex] | [.name, .unit, .weights]'
    [ "$(jq -c "$view" out.speedscope.json)" = '["alloc_space","bytes",[24]]' ]
    [ "$(jq -c '[.shared.frames[.profiles[0].samples[0][]].name]' out.speedscope.json)" = '["0x20","0x10"]' ]
}

@test "a failed convert names the file and leaves the old output alone" {
    echo 'main 1' >good.folded
    heapsip convert good.folded -o good.pb.gz
    echo precious >out.folded
    touch empty
    head -c -5 good.pb.gz >cut.pb.gz
    echo '<html>' >page.html
    for case in 'missing: No such file' 'empty: is empty' 'cut.pb.gz: is cut short' 'page.html: is not a profile'; do
        run -1 heapsip convert good.folded "${case%%:*}" -o out.folded
        [[ $output == *"$case"* ]]
    done
    [ "$(cat out.folded)" = precious ]
    run -1 heapsip convert good.folded -o nowhere/out.folded
    [[ $output == *"nowhere/out.folded: cannot be written: No such file"* ]]
    run -2 heapsip convert good.folded -o out.png
    run -2 heapsip convert good.folded
}

@test "an output that does not fit leaves no part of itself" {
    seq -f 'main;f%g 1' 2000 >large.folded
    mkdir out
    echo precious >out/a.folded
    run -1 bash -c 'trap "" XFSZ; ulimit -f 1; heapsip convert large.folded -o out/a.folded'
    [ "$(cat out/*)" = precious ]
}

@test "output goes through a link" {
    ln -s real.folded link.folded
    heapsip convert - -o link.folded <<<'main 1'
    [[ -L link.folded && $(cat real.folded) == 'main 1' ]]
    ln -s /dev/stdout pipe.folded
    [ "$(heapsip convert real.folded -o pipe.folded)" = 'main 1' ]
}

@test "a gzip bomb and an oversized file are refused in little memory" {
    head -c 16M /dev/zero | gzip >part.gz
    for _ in $(seq 256); do cat part.gz; done >bomb.gz
    truncate -s 1G sparse
    for file in bomb.gz sparse; do
        run -1 bash -c "ulimit -v 100000; heapsip convert $file -o out.folded"
        [[ $output == *"$file: "*"limit of 256 MiB"* ]]
    done
}

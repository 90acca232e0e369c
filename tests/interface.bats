#!/usr/bin/env bats
# include/heapsip.h
load support/common
load support/library

@test "the interface is harmless without the library" {
    equal "$("$PROGRAMS/interface") $("$PROGRAMS/interface_fixed")" "0 0"
}

@test "the header is clean as C89 and as C++" {
    gcc -std=c89 -pedantic -Wall -Wextra -Werror -fsyntax-only "$ROOT/include/heapsip.h"
    clang++ -x c++ -Wall -Wextra -Werror -Wno-unused-function -fsyntax-only "$ROOT/include/heapsip.h"
}

@test "a pool's blocks form a named heap, also in a program that is not position-independent" {
    equal "$(record --sample-bytes 1 -- "$PROGRAMS/interface_fixed")" 1
    equal "$(total --heap pool "$(finals)")" 60000
    equal "$(cumulative from_pool --heap malloc "$(finals)")" 0
}

@test "a label marks only its thread's allocations, until it is taken off" {
    record --sample-bytes 1 -- "$PROGRAMS/interface"
    go tool pprof -top -unit B -nodefraction 0 -tagfocus label=tenant-7 "$(finals)" >top.txt
    grep -E '^ *3000B .* keep_blocks' top.txt
    run ! grep unlabelled top.txt
}

@test "each request gives a profile of its own moment" {
    record --sample-bytes 1 -- "$PROGRAMS/interface"
    equal "$(for request in out/*/*.request.pb.gz; do cumulative briefly "$request"; done)" $'10000\n20000'
}

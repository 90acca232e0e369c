#!/usr/bin/env bats
# The tools that keep the source tree in order.
load support/common

# with_include FILE HEADER: checks a tree that has only that line.
with_include() {
    rm -rf tree
    mkdir -p tree/scripts "tree/${1%/*}"
    cp "$ROOT/scripts/layers.txt" tree/scripts
    echo "#include \"$2\"" >"tree/$1"
    "$ROOT/scripts/check-layers" tree
}

@test "the order of folders is enforced, inside the host and outside it" {
    with_include exporter/store/new.c exporter/formats/load.h
    with_include exporter/ledger/new.c profiler/ledger/layout.h
    with_include profiler/arch/x86_64/new.c profiler/arch/x86_64/cpu.h
    while read -r file header fault; do
        run -1 with_include "$file" "$header"
        [[ $output == "$file: "*"$fault"* ]]
    done <<'END'
exporter/formats/new.c exporter/store/history.h is not above
exporter/holders/live/new.c exporter/render/report.h is not above
profiler/table/new.c profiler/sample/live.h is not above
profiler/hooks/new.c exporter/base/text.h is not above
exporter/ledger/new.c profiler/ledger/region.h private to the library
profiler/unwind/new.c profiler/arch/x86_64/cpu.h for one CPU
exporter/base/new.c ../store/history.h in no folder
exporter/unlisted/new.c exporter/base/text.h its folder is not in
END
}

@test "compile_commands.json has a working command for every source file of the usual build" {
    cp -r "$ROOT"/{Makefile,make,scripts,profiler,exporter,tools,include} .
    env -u MAKEFLAGS -u BUILD make -s compile_commands.json
    find profiler exporter tools -name '*.c' -not -path '*/linkage/static/*' \( -not -path '*/arch/*/*' -o -path "*/arch/$(uname -m)/*" \) | sort >sources
    jq -r '.[].file' compile_commands.json | grep -v '^build/' | sort | diff sources -
    clang-tidy --quiet -p . --checks='-*,bugprone-sizeof-expression' exporter/formats/pprof_write.c
}

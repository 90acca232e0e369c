#!/usr/bin/env bats
# The library for arm64, in programs that QEMU runs one by one, which is far quicker than a machine. This machine's own
# command collects and reads what they record, so most tests are those of the usual suite.
# shellcheck disable=SC2153 # The support files set BUILD and KIND.
load ../support/common
load ../support/systems
load ../support/stories
load ../support/library
load ../support/arm64
load ../support/late

# write_script FILE LINE...
write_script() {
    printf '%s\n' '#!/bin/bash' "${@:2}" >"$1" && chmod +x "$1"
}

# shellcheck disable=SC2016 # The scripts expand these.
setup_file() {
    ARM64=$(arm64_root)
    export ARM64 BUILT=$BUILD/aarch64 EMULATED=$BATS_FILE_TMPDIR
    local programs=(frames libframes_plugin{,_two}.so libscript_extension.so gc_cases{,_static}
        tagged_blocks late_cases liblate_plugin.so)
    local workloads=(warmup_vs_leak gc_list{,_static}) erlang=("$ARM64"/usr/lib/erlang/erts-*) own=(/usr/lib/erlang/erts-*)
    make_for_arm64 "$BUILT/lib/libheapsip.so" "${programs[@]/#/$BUILT/tests/programs/}" \
        "${workloads[@]/#/$BUILT/tests/workloads/}"
    # With large pages, QEMU 7.2 faults in the SVE code of glibc's memcpy.
    export QEMU_CPU=max,sve=off,pauth-impdef=on QEMU_LD_PREFIX=$ARM64
    export QEMU_SET_ENV=LD_PRELOAD=$BUILT/lib/libheapsip.so,LD_LIBRARY_PATH=$ARM64/lib/aarch64-linux-gnu:$ARM64/usr/lib/aarch64-linux-gnu

    mkdir -p "$EMULATED/bin" "$EMULATED/erlang/bin"
    ln -s "$BUILT/tests" "$EMULATED/tests"
    write_script "$EMULATED/bin/heapsip" 'for word; do
        [[ ${last:-} != -- || $word == erl ]] || words+=(qemu-aarch64-static)
        words+=("$word") last=$word
    done' "exec ${BUILD@Q}/bin/heapsip"' "${words[@]}"'
    # The VM starts a helper, which has to be this machine's. QEMU needs the JIT's single mapping, which -JPperf gives.
    write_script "$EMULATED/erlang/bin/erl" "BINDIR=${own[0]}/bin exec qemu-aarch64-static ${erlang[0]@Q}/bin/beam.smp \
        -JPperf map -sbwt none -sbwtdcpu none -sbwtdio none -- -root ${ARM64@Q}/usr/lib/erlang -bindir ${own[0]}/bin \
        -progname erl -- -home / --"' "$@"'
}

# passes FILE PATTERN COUNT: that many tests of the file have such a name, and they pass with programs for arm64.
passes() {
    ERLC_EMULATOR=/usr/bin/erl BUILD=$EMULATED OTHER_RUBY=$ARM64/usr/bin/ruby OTHER_PYTHON=$ARM64/usr/bin/python3 OTHER_ERLANG=$EMULATED/erlang \
        run bats --tap --filter "$2" "$ROOT/tests/$1"
    echo "$output"
    [[ $status == 0 && ${lines[0]} == "1..$3" ]]
}

# bats test_tags=ci
@test "the C story's bytes are right, with pages of 4, 16 and 64 KiB" {
    for bytes in 4096 16384 65536; do
        rm -rf out
        QEMU_PAGESIZE=$bytes WORKLOAD_SECONDS=0 profile --sample-bytes 64K -- qemu-aarch64-static "$BUILT/tests/workloads/warmup_vs_leak"
        within "$(cumulative log_request out/*/*.final.pb.gz)" 48000000 15
    done
}

# The emulator must keep the story's pace, so this needs a quiet machine.
@test "the leak of the C story is named, with pages of 4, 16 and 64 KiB" {
    for bytes in 4096 16384 65536; do
        rm -rf out
        QEMU_PAGESIZE=$bytes WORKLOAD_SECONDS=10 profile -- qemu-aarch64-static "$BUILT/tests/workloads/warmup_vs_leak"
        heapsip leaks --json out | jq -e '[.leaks[].site] == ["log_request"]'
    done
}

# bats test_tags=ci
@test "blocks are freed through pointers with another tag, and 52-bit addresses are told apart" {
    record --sample-bytes 1 -- qemu-aarch64-static "$BUILT/tests/programs/tagged_blocks"
    equal "$(cumulative keep_blocks --heap tagged out) $(cumulative drop_blocks --heap tagged out)" "100000 0"
    equal "$(cumulative keep_high_blocks --heap high out)" 800000
}

# Debian 13 is the first whose start files and libgc have landing pads.
@test "libgc is patched into a program that BTI guards" {
    root=$(debian_root trixie --arch=arm64 --variant=extract --skip=output/dev --include=libc6-dev,libgcc-14-dev,libgc-dev)
    build=(aarch64-linux-gnu-gcc -O2 -g -mbranch-protection=standard --sysroot="$root" -B"$root"/usr/lib/{gcc/aarch64-linux-gnu/14,aarch64-linux-gnu})
    [[ -e $root/lib ]] || ln -s usr/lib "$root/lib"
    "${build[@]}" -pthread -o guarded "$ROOT/tests/workloads/gc_list.c" -l:libgc.a
    readelf -n guarded | grep 'feature: BTI'
    export QEMU_LD_PREFIX=$root QEMU_SET_ENV=LD_PRELOAD=$BUILT/lib/libheapsip.so
    # The emulator does guard it: a call past a landing pad is refused.
    echo 'int main(void) { return ((int (*)(void))((char *)main + 4))(); }' | "${build[@]}" -O0 -x c -o stray -
    run -132 qemu-aarch64-static ./stray
    WORKLOAD_SECONDS=0 profile -- qemu-aarch64-static ./guarded
    holds append_record 160640000 23 --heap gc
}

# bats test_tags=ci
@test "stacks are whole, through signed return addresses" {
    passes unwinding.bats 'assembly without|replaces another|past 256' 3
}

# bats test_tags=ci
@test "a library that is loaded late sees every free, over glibc and jemalloc" {
    use_late_library "$BUILT/lib/libheapsip.so"
    for allocator in "" libjemalloc.so.2; do
        sees_every_free "$BUILT/tests/programs/liblate_plugin.so" env LATE_EMULATED=1 \
            qemu-aarch64-static -E LD_PRELOAD="$allocator" "$BUILT/tests/programs/late_cases" frees
    done
}

@test "libgc, shared and patched into the program" {
    passes libgc.bats '^C: |each entry point' 2
}

@test "Ruby and Python" {
    passes scripts.bats 'event log|counted once' 2
}

@test "Erlang" {
    passes erlang.bats 'headers|gen_server' 2
}

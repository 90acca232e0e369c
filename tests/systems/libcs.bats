#!/usr/bin/env bats
# The one libheapsip.so on other C libraries. docs/systems.md has the table of results.
# shellcheck disable=SC2153 # The support files set BUILD and KIND.
load ../support/common
load ../support/stories
load ../support/systems
load ../support/libcs
load ../support/library
load ../support/late

setup_file() {
    make_compilers
}

# hosts_pass 'HOSTS THAT ARE NOT COUNTED' [HOST]: those do not build for this libc, or fail on it without us. The last
# fails without us only now and then.
hosts_pass() {
    local all counted host
    all=$(basename -a "$ROOT"/tests/hosts/*.c "$ROOT"/tests/hosts/*.cc | cut -d . -f 1)
    counted=$(grep -vxFf <(tr -s ' \n' '\n' <<<"$*") <<<"$all")
    env -u MAKEFLAGS make -sk -j"$(nproc)" -f "$ROOT/tests/hosts/Makefile" BUILD="$LIBCS/$KIND" CC="$LIBCS/$KIND-cc" \
        CXX="$LIBCS/glibc-c++" CFLAGS="-O2 -g -w -include $SOURCES/host_support.h" >built 2>&1 || true
    for host in $1; do
        run ! env HOSTS="$host" HOST_TIMEOUT=20 "$ROOT/tests/hosts/run-hosts" "$LIBCS/$KIND"
    done
    HOSTS=$counted HOST_TIMEOUT=120 HEAPSIP_OUT=$PWD/out HEAPSIP_LEDGERS=$PWD/ledgers HEAPSIP_SAMPLE_BYTES=4K \
        "$ROOT/tests/hosts/run-hosts" "$LIBCS/$KIND" env LD_PRELOAD="$LIBRARY"
    eventually bash -c '! compgen -G "ledgers/*.ledger" >/dev/null'
    for host in $counted; do
        echo "was $host sampled?"
        heapsip convert "out/$host".*/*.final.pb.gz -o sum.pb.gz 2>/dev/null
        heapsip top --json --type alloc_space sum.pb.gz | jq -e '.total > 4000000' >/dev/null
    done
}

stories_are_told() {
    local from=$ROOT/tests/workloads
    "$LIBCS/$KIND-cc" -O2 -g -pthread -o warmup_vs_leak "$from/warmup_vs_leak.c"
    "$LIBCS/$KIND-cc" -O2 -g -pthread -o mmap_growth "$from/mmap_growth.c"
    "$LIBCS/glibc-c++" -std=c++17 -O2 -g -pthread -o holders "$from/holders.cc"

    WORKLOAD_SECONDS=5 profile --every 250ms --sample-bytes 64K -- ./warmup_vs_leak
    [[ $(heapsip leaks --json out | jq -r '[.leaks[].site] | join(" ")') == log_request ]]
    within "$(cumulative log_request out/*/*.final.pb.gz)" 48000000 15
    rm -r out
    profile -- ./mmap_growth
    holds add_segment 159383552 0 --heap mmap
    rm -r out
    profile --sample-bytes 64K -- ./holders
    within "$(cumulative make_buffer out)" 160000000 10
}

build_cases() {
    local cc=("$LIBCS/$KIND-cc" -O1 -g -fno-inline -fno-builtin)
    "${cc[@]}" -o "cases_$KIND" "$SOURCES/cases.c"
    "${cc[@]}" -DWITH_THREADS -pthread -o threaded "$SOURCES/cases.c"
    "${cc[@]}" -shared -fPIC -pthread -DFUNCTION=in_first -o first.so "$SOURCES/plugin.c"
    "${cc[@]}" -shared -fPIC -pthread -DFUNCTION=in_the_second -o second.so "$SOURCES/plugin.c"
    "${cc[@]}" -shared -fPIC -pthread -DFUNCTION=broken -Dmalloc=missing -o broken.so "$SOURCES/plugin.c"
}

# stacks_below PATTERN: the live bytes of the whole stacks that match.
stacks_below() {
    heapsip convert out/*/*.final.pb.gz -o stacks.folded 2>/dev/null
    cat stacks.folded >&2
    grep -v 'stack broken' stacks.folded | awk -v pattern="$1" '$0 ~ pattern { sum += $NF } END { print sum + 0 }'
}

stacks_are_whole() {
    build_cases
    profile --sample-bytes 4K -- "./cases_$KIND" through-libc
    for function in by_copy by_zeroes by_alignment by_printing 'by_sorting;.*;in_comparison'; do
        within "$(stacks_below "main;through_libc;$function")" 1000000 0.1
    done
    [[ $(heapsip top --json out | jq '[.rows[] | select(.function == "by_printing") | .as_site] | add') == 1000000 ]]
    rm -r out
    profile --sample-bytes 4K -- "./cases_$KIND" late-threads
    within "$(stacks_below in_thread)" 1000000 0.1
    rm -r out
    profile -- "./cases_$KIND" probe
    rm -r out
    if [[ $KIND == glibc ]]; then # musl unloads nothing
        "$LIBCS/glibc-cc" -D_GNU_SOURCE -o unloading "$ROOT/tests/programs/unloading.c"
        profile --sample-bytes 4K -- ./unloading ./first.so in_first
        within "$(stacks_below take_its_place)" 1000000 0.1
        rm -r out
    fi
    # glibc then overwrites what is freed, so a search that read a freed link_map would crash.
    MALLOC_PERTURB_=165 profile --sample-bytes 4K --budget 100 -- ./threaded reload
    within "$(stacks_below 'main;reload;call_plugin;in_first ')" 30000000 0.1
    within "$(stacks_below 'main;reload;call_plugin;in_the_second ')" 30000000 0.1
}

late_copy_works() {
    local cc=("$LIBCS/glibc-cc" -O2 -g -D_GNU_SOURCE -I"$ROOT" -pthread -fno-builtin -fno-optimize-sibling-calls)
    "${cc[@]}" -w -include "$SOURCES/host_support.h" -o late_cases "$ROOT/tests/programs/late_cases.c"
    "${cc[@]}" -shared -fPIC -o plugin.so "$ROOT/tests/programs/liblate_plugin.c"
    use_late_library "$LIBRARY"
    sees_every_free ./plugin.so ./late_cases frees
    sees_every_free ./plugin.so ./late_cases far
    starts_afresh ./late_cases
}

NOT_ON_OLD_GLIBC='exit_abrupt fork_spawn_family signal_fork'
NOT_ON_MUSL='api_aligned api_realloc api_wrapped_malloc cxx_dlopen_from_c cxx_linked_from_c dl_namespaces
    dl_origin_runpath dl_reload_same_address exit_first_and_last fork_everywhere frames_fiber_shrinks frames_fiber_turnover
    frames_fibers limit_seccomp_strict state_environment state_fp_flags thread_min_stack'

@test "glibc 2.17: no host is harmed" {
    use_libc 2.17
    hosts_pass "$NOT_ON_OLD_GLIBC"
}

@test "glibc 2.31: no host is harmed" {
    use_libc 2.31
    hosts_pass ''
}

@test "glibc 2.41: no host is harmed" {
    use_libc 2.41
    hosts_pass ''
}

@test "musl: no host is harmed" {
    use_libc musl
    hosts_pass "$NOT_ON_MUSL" cxx_exceptions
}

# bats test_tags=ci
@test "glibc 2.17: the C and C++ stories" {
    use_libc 2.17
    stories_are_told
}

# bats test_tags=ci
@test "glibc 2.17: stacks lead through libc, and through plugins that come and go" {
    use_libc 2.17
    stacks_are_whole
}

# bats test_tags=ci
@test "glibc 2.17: a library that is loaded late sees every free" {
    use_libc 2.17
    late_copy_works
}

@test "glibc 2.28, 2.31 and 2.41: a library that is loaded late sees every free" {
    for version in 2.28 2.31 2.41; do
        use_libc "$version"
        late_copy_works
    done
}

@test "glibc 2.31: the C and C++ stories" {
    use_libc 2.31
    stories_are_told
}

@test "glibc 2.31: stacks lead through libc, and through plugins that come and go" {
    use_libc 2.31
    stacks_are_whole
}

@test "glibc 2.41: the C and C++ stories" {
    use_libc 2.41
    stories_are_told
}

@test "glibc 2.41: stacks lead through libc, and through plugins that come and go" {
    use_libc 2.41
    stacks_are_whole
}

# bats test_tags=ci
@test "musl: the C and C++ stories" {
    use_libc musl
    stories_are_told
}

# bats test_tags=ci
@test "musl: stacks lead through libc, and through plugins that come and go" {
    use_libc musl
    stacks_are_whole
}

# bats test_tags=ci
@test "one process tree mixes musl, glibc 2.17 and this machine's glibc" {
    use_libc musl
    build_cases
    use_libc 2.17
    build_cases
    cc -O1 -fno-inline -fno-builtin -o cases_here "$SOURCES/cases.c"
    LINGER=1 profile --sample-bytes 4K -- ./cases_musl through-libc './cases_glibc through-libc "./cases_here through-libc"'
    for kind in musl glibc here; do
        heapsip convert "out/cases_$kind".*/*.final.pb.gz -o sum.pb.gz
        within "$(cumulative through_libc sum.pb.gz)" 5000000 0.1
    done
    zcat out/cases_musl.*/*.final.pb.gz | grep -aF "command=./cases_musl through-libc './cases_glibc" >/dev/null
}

@test "musl: the libgc story" {
    libgc=$(cached libgc-for-musl build_libgc)
    "$LIBCS/musl-cc" -O2 -g -I"$libgc/include" -o gc_list "$ROOT/tests/workloads/gc_list.c" -L"$libgc" -lgc \
        -Wl,-rpath,"$libgc"
    profile -- ./gc_list
    grep -q getter_returns_own_callback=1 printed
    blames append_record 160640000 23
}

# bats test_tags=ci
@test "on an unknown libc the program runs unprofiled, with one message" {
    use_libc 2.17
    build_cases
    mkdir unknown
    LC_ALL=C sed 's/gnu_get_libc_version/own_get_libc_version/g' "$LIBCS/current/libc.so.6" >unknown/libc.so.6
    cp "$LIBCS"/current/lib{m,dl}.so.? unknown
    ln -sfn "$PWD/unknown" "$LIBCS/current"
    HEAPSIP_LEDGERS=$PWD/ledgers run -0 env LD_PRELOAD="$LIBRARY" ./cases_glibc through-libc
    [[ $output == "heapsip: not profiling: this program's C library is no glibc or musl that heapsip knows" ]]
    [[ ! -e ledgers ]]
}

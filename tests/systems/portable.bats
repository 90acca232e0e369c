#!/usr/bin/env bats
# The tarball of `make portable`, in roots that have nothing else, only musl, or only glibc 2.17.
# shellcheck disable=SC2016,SC2154 # jq and inner shells have variables, and bats sets stderr
load ../support/common
load ../support/net
load ../support/portable
load ../support/systems

PROCESS=out/api.20260101T000000Z.41.00000000000000aa

setup_file() {
    export UNPACKED=$BATS_FILE_TMPDIR/unpacked
    unpack_portable x86_64 "$UNPACKED"
}

setup() {
    enter_scratch_folder
    PATH=$UNPACKED/bin:$PATH
}

write_history() {
    "$PYTHON" "$ROOT/tests/support/heap_history.py" "$PROCESS" "$@"
}

# The test's own folder becomes the root, with the tarball in /opt.
make_root() {
    mkdir -p proc dev tmp
    cp -a "$UNPACKED" opt
    INSIDE=(unshare --mount sh -ec 'mount --rbind /proc proc && mount --rbind /dev dev && exec chroot . "$@"' -
        /opt/bin/heapsip)
}

# build_puppet COMPILER...
build_puppet() {
    "$@" -O2 -g -D_GNU_SOURCE -fno-builtin -pthread -I"$ROOT/include" -o puppet "$ROOT/tests/programs/puppet.c"
}

serves_seven_megabytes() {
    curl -fso served.pb.gz "http://localhost:$1/debug/pprof/heap" && [[ $(cumulative hold served.pb.gz) == 7000000 ]]
}

finds_the_holder() {
    "${INSIDE[@]}" holders --json "$1" >holders.json
    within "$(jq '.holders[] | select(.root == "held") | .retained' holders.json)" 7000000 5
}

# holders does not know musl's malloc, so it must refuse that process, and is tried on one of this machine.
refuses_but_finds_another() {
    run -1 "${INSIDE[@]}" holders "$1"
    [[ $output == *"its heap cannot be walked"* ]]
    "$PROGRAMS/puppet" hold 7 touch outside await end 3>&- &
    eventually test -e outside
    finds_the_holder $!
}

# records_serves_and_reads CHECK: records ./puppet in the root, calls CHECK with its id, and reads its last profile there.
records_serves_and_reads() {
    port=$(free_port)
    in_background "${INSIDE[@]}" run --listen "localhost:$port" --sample-bytes 1K --ledgers /ledgers --out /größe -- \
        /puppet hold 7 touch /ready await /end
    eventually test -e ready
    eventually serves_seven_megabytes "$port"
    "$1" "$(pgrep --parent "$STARTED" --exact puppet)"
    touch end
    wait "$STARTED"
    "${INSIDE[@]}" top --json größe/*/*.final.pb.gz >top.json
    gives top.json '.[0].rows[0] | [.function, .flat]' '["hold",7000000]'
}

# bats test_tags=ci
@test "in an empty root, profiles are read, and text is UTF-8 without a locale" {
    make_root
    write_history größe:500:100 größe:900:300,other:5:5
    chroot . /opt/bin/heapsip top --json --focus größe /out >top.json
    gives top.json '.[0].rows[0] | [.function, .flat]' '["größe",300]'
    chroot . /opt/bin/heapsip report /out -o /report.html
    grep -q größe report.html
    diff <(chroot . /opt/bin/heapsip run --help) <("$BUILD/bin/heapsip" run --help)
}

# bats test_tags=ci
@test "in an empty root, a collector records and serves a program outside, and holders looks into it" {
    make_root
    mkdir ledgers
    port=$(free_port)
    in_background "${INSIDE[@]}" collect --stay --listen "127.0.0.1:$port" --ledgers /ledgers --out /out
    LD_PRELOAD=$PWD/opt/lib/libheapsip.so HEAPSIP_COLLECTOR=none HEAPSIP_LEDGERS=ledgers HEAPSIP_OUT=/out \
        HEAPSIP_SAMPLE_BYTES=1K "$PROGRAMS/puppet" hold 7 touch ready await end 3>&- &
    host=$!
    eventually serves_seven_megabytes "$port"
    finds_the_holder "$host"
}

# bats test_tags=ci
@test "in a root with only musl, a program is recorded and served, and holders runs" {
    make_root
    install -D -t lib /lib/ld-musl-x86_64.so.1
    build_puppet musl-gcc -Wl,--eh-frame-hdr
    records_serves_and_reads refuses_but_finds_another
}

# bats test_tags=ci
@test "in a root with only glibc 2.17, a program is recorded and served, and holders runs" {
    make_root
    sysroot=$(conda_environment sysroot_linux-64=2.17)/x86_64-conda-linux-gnu/sysroot
    cp -a "$sysroot/lib64" lib64
    build_puppet gcc --sysroot="$sysroot" -B"$sysroot/usr/lib64"
    records_serves_and_reads finds_the_holder
}

# bats test_tags=ci
@test "the command opens no library and no locale of the system, whatever its settings name" {
    echo 'hosts: compat files' >nsswitch.conf
    echo '127.0.0.1 named' >hosts
    port=$(free_port)
    in_background env LC_ALL=C.UTF-8 CHARSET=KOI8-R unshare --mount sh -ec \
        'mount --bind nsswitch.conf /etc/nsswitch.conf && mount --bind hosts /etc/hosts && exec "$@"' - \
        strace -D -f -o opened -e trace=openat heapsip collect --stay --listen "named:$port" --ledgers ledgers --out out
    eventually curl -so /dev/null "http://127.0.0.1:$port/"
    grep -q /etc/hosts opened
    run -1 grep -E '\.so(\.[0-9]+)*"|/locale/' opened
}

# bats test_tags=ci
@test "without curl or debuginfod-find, the command says what it needs" {
    make_root
    write_history parse:500:100
    run -1 "${INSIDE[@]}" push --parca http://127.0.0.1:1 /out
    [[ $output == *libcurl*"install the package curl" ]]
    run -1 "${INSIDE[@]}" top http://127.0.0.1:1
    [[ $output == *libcurl*"install the package curl" ]]
    strip -o stripped "$PROGRAMS/puppet"
    heapsip run --quiet --ledgers ledgers --out nameless -- ./stripped hold 7
    DEBUGINFOD_URLS=http://127.0.0.1:1 run -0 "${INSIDE[@]}" top /nameless
    [[ $output == *"DEBUGINFOD_URLS is not used"*debuginfod-find* ]]
}

# bats test_tags=ci
@test "through curl, a push is repeated after the server's pause, and its secret is in no arguments" {
    write_history parse:500:100
    printf '%s\n' '429 2' >server.answer
    start_mock server
    HEAPSIP_PYROSCOPE_AUTH='s3"c\ret' strace -f -s 1000 -o started -e trace=execve \
        heapsip push --pyroscope "$URL" --label 'zone=a [b]' out
    gives server.log 'map(.status)' '[429,200]'
    holds server.log '.[1].arrived - .[0].arrived >= 2'
    gives server.log '.[1] | [.authorization, .labels.zone, .totals.inuse_space]' '["Bearer s3\"c\\ret","a [b]",100]'
    grep -q '"curl"' started
    lacks s3 <(grep '"curl"' started)

    echo 'always page 1' >server.answer
    run -1 env --ignore-signal=CHLD heapsip push --parca "$URL" out
    [[ $output == *"answered with a web page"* ]]
}

# bats test_tags=ci
@test "through curl, TLS is verified, and --ca-file replaces the system's certificates" {
    write_history parse:500:100
    start_tls_mock
    push=(unshare --mount sh -c 'mount --bind system /etc/ssl/certs && exec "$@"' -
        heapsip push --pyroscope "https://127.0.0.1:$(<server.port)" out)
    run -1 "${push[@]}" --ca-file other.crt
    [[ $output == *"SSL certificate problem"* ]]
    "${push[@]}" --ca-file system/ca-certificates.crt
    "${push[@]}"
    gives server.log 'map(.status)' '[200,200]'
}

# bats test_tags=ci
@test "through curl, a URL is read, also behind a redirect, and its failures are told" {
    write_history parse:500:100
    mkdir moved
    cp "$PROCESS"/*.final.pb.gz moved/index.html
    truncate -s 300M huge
    start_mock server
    heapsip top --json "$URL/moved" >top.json
    gives top.json '.[0].total' 100
    gives server.log 'map(.path)' '["/moved","/moved/"]'
    run -1 heapsip top "$URL/missing"
    [[ $output == "heapsip: $URL/missing: status 404"* ]]
    run -1 heapsip top "$URL/huge"
    [[ $output == *"larger than the limit"* ]]
    run -1 heapsip top "http://127.0.0.1:$(free_port)"
    [[ $output == *"Failed to connect"* ]]
}

# bats test_tags=ci
@test "through curl, a collector pushes, and ends although the server then hangs" {
    start_mock server
    in_background heapsip run --every 200ms --sample-bytes 1K --ledgers ledgers --out out --pyroscope "$URL" -- \
        "$PROGRAMS/puppet" hold 7 await end
    eventually holds server.log 'any(.totals.inuse_space >= 7000000)'
    echo always hang >server.answer
    eventually holds server.log 'any(.status == 0)'
    touch end
    wait "$STARTED"
    exists 'out/*/*.final.pb.gz'
}

# bats test_tags=ci
@test "through debuginfod-find, a stripped program gets its names" {
    strip -o stripped "$PROGRAMS/puppet"
    heapsip run --quiet --sample-bytes 1K --ledgers ledgers --out out -- ./stripped hold 7
    start_mock server
    export DEBUGINFOD_URLS=$URL DEBUGINFOD_CACHE_PATH=$PWD/cache
    run --separate-stderr -0 cumulative hold out
    [[ $output == 0 && $stderr != *"gave no symbols"* ]]
    rm -r cache
    install -D "$PROGRAMS/puppet" "buildid/$(readelf -n stripped | awk '/Build ID/ { print $3 }')/debuginfo"
    [[ $(cumulative hold out) == 7000000 ]]
    rm -r cache
    DEBUGINFOD_URLS=http://127.0.0.1:$(free_port) run -0 heapsip top out
    [[ $output == *"debuginfod gave no symbols"*"Connection refused"* ]]
}

# is_complete CPU MACHINE: MACHINE is readelf's name for it.
is_complete() {
    tarball=$(portable_tarball "$1")
    (($(stat -c %s "$tarball") < 10000000))
    tar -xf "$tarball"
    cd "$(basename "$tarball" .tar.gz)" || return
    [[ $(readelf -h bin/heapsip lib/libheapsip.so | grep -c "Machine:.*$2") == 2 ]]
    lacks NEEDED <(readelf -d bin/heapsip)
    ls include/heapsip.h lib/systemd/system/heapsip.service share/man/man1/heapsip.1
    cd share/doc/heapsip || return
    ls LICENSE docs/install.md licenses/common-licenses/LGPL-{2.1,3}
    grep -x Environment=LD_PRELOAD=/usr/local/lib/libheapsip.so examples/systemd/heapsip.conf
    for source in bzip2 elfutils glib2.0 glibc jansson libiberty libmicrohttpd libzstd pcre2 protobuf-c xz-utils zlib; do
        grep -qi copyright "licenses/$source.copyright"
        grep -q "^    $source=[0-9]" licenses/README
    done
}

# bats test_tags=ci
@test "the tarball for x86-64 is under 10 MB, and has the header, the units, the manual and the licences" {
    is_complete x86_64 X86-64
}

@test "so is the tarball for arm64, whose command reads a profile" {
    write_history parse:500:100
    is_complete aarch64 AArch64
    cd "$BATS_TEST_TMPDIR"
    qemu-aarch64-static heapsip-*/bin/heapsip top --json out >top.json
    gives top.json '.[0].total' 100
}

@test "make deb gives a package for arm64, which needs no other" {
    flock "$BUILD" env -u MAKELEVEL -u MAKEFLAGS make -s -C "$ROOT" BUILD="$BUILD" deb ARCH=aarch64
    package=$(echo "$BUILD"/heapsip_*_arm64.deb)
    [[ $(dpkg-deb --field "$package" Architecture) == arm64 && -z $(dpkg-deb --field "$package" Depends) ]]
    [[ $(dpkg-deb --field "$package" Built-Using) == *"glibc (= 2."* ]]
    dpkg-deb --extract "$package" .
    [[ $(qemu-aarch64-static usr/bin/heapsip --version) == "$(heapsip --version)" ]]
    readelf -h usr/lib/libheapsip.so | grep AArch64
    grep -x Environment=LD_PRELOAD=/usr/lib/libheapsip.so usr/share/doc/heapsip/examples/systemd/heapsip.conf
}

#!/usr/bin/env bats
# Installs from a git clone, the tarball and the .deb, with the source gone and the prefix moved. To stay quick it
# compiles once, in the clone; the tarball has the same files, and takes over the clone's objects.
load support/common

make_in() {
    env -u MAKEFLAGS -u MAKELEVEL -u BUILD make -s -j"$(nproc)" CFLAGS=-O0 -C "$@"
}

# Makes each program of the packages that only tests need fail, but for those that every compiler brings along.
hide_test_tools() {
    mkdir hidden
    grep -vxE 'binutils|dpkg-dev|util-linux' "$ROOT/scripts/packages-test.txt" | xargs dpkg -L |
        grep -E '^(/usr)?/bin/[^/]+$' | while read -r program; do ln -sf /bin/false "hidden/${program##*/}"; done
}

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return 1
    export WORK=$PWD
    make_in "$ROOT" dist BUILD="$WORK/dist"
    mkdir origin
    tar -xf dist/heapsip-*.tar.gz -C origin --strip-components=1
    git -C origin init -q
    git -C origin add .
    git -C origin -c user.name=test -c user.email=test@localhost commit -qm source
    git clone -q origin clone

    hide_test_tools
    PATH=$WORK/hidden:$PATH make_in clone install PREFIX="$WORK/prefix"
    make_in clone deb dist
    mv prefix "from clone"
    mv clone/build/*.deb heapsip.deb

    tar -xf clone/build/heapsip-*.tar.gz
    mv heapsip-*/ unpacked
    diff -r --exclude=.git --exclude=build clone unpacked
    mv clone/build unpacked
    make_in unpacked install DESTDIR="$WORK/it's staged" PREFIX=/opt/heapsip
    cp -a "it's staged/opt/heapsip" from-tarball
    echo mine >"it's staged/opt/heapsip/bin/neighbour"
    make_in unpacked uninstall DESTDIR="$WORK/it's staged" PREFIX=/opt/heapsip
    make_in unpacked dist # without git, this time
    mv unpacked/build/heapsip-*.tar.gz repacked.tar.gz

    dpkg-deb --extract heapsip.deb from-deb
    rm -rf origin clone unpacked
}

# works PREFIX
works() {
    "$1/bin/heapsip" run --quiet --sample-bytes 1 --ledgers ledgers --out out -- "$PROGRAMS/staged_heap" hold=8
    "$1/bin/heapsip" flamegraph out -o graph.svg
    grep -q hold_blocks graph.svg
    # The library that is loaded is the installed one.
    "$1/bin/heapsip" run --quiet --ledgers ledgers --out other -- cat /proc/self/maps | grep -F "$1/lib/libheapsip.so"
}

@test "run and flamegraph work when installed from a clone" {
    works "$WORK/from clone"
    ln -s "$WORK/from clone/bin/heapsip" link
    ./link run --quiet --ledgers ledgers -- cat /proc/self/maps | grep -F "$WORK/from clone/lib/libheapsip.so"
}

@test "run and flamegraph work when installed from the tarball, and so does plain preload" {
    works "$WORK/from-tarball"
    PATH=/usr/bin LD_PRELOAD=$WORK/from-tarball/lib/libheapsip.so HEAPSIP_LEDGERS=ledgers HEAPSIP_OUT=preloaded \
        "$PROGRAMS/staged_heap" hold=16 3>&-
    eventually exists 'preloaded/*/*.final.pb.gz'
    diff <(tar -tf "$WORK"/dist/heapsip-*.tar.gz | sort) <(tar -tf "$WORK/repacked.tar.gz" | sort)
}

@test "run and flamegraph work from the .deb, which names what it needs and what it contains" {
    works "$WORK/from-deb/usr"
    depends=$(dpkg-deb --field "$WORK/heapsip.deb" Depends)
    for package in libc6 libglib2.0 libdw1 libcurl4 libmicrohttpd12; do
        [[ $depends == *"$package"* ]]
    done
    [[ $depends != *-dev* && "heapsip $(dpkg-deb --field "$WORK/heapsip.deb" Version)" == "$(heapsip --version)" ]]
    grep -q 'libiberty' "$WORK/from-deb/usr/share/doc/heapsip/copyright"
    grep -q 'LGPL' "$WORK/from-deb/usr/share/doc/heapsip/copyright"
    [[ $(dpkg-deb --contents "$WORK/heapsip.deb" | awk '{ print $2 }' | sort -u) == root/root ]]
}

@test "heapsip.service is installed, and the installed drop-in names the installed library" {
    [[ -f $WORK/from-deb/usr/lib/systemd/system/heapsip.service ]]
    grep -x Environment=LD_PRELOAD=/usr/lib/libheapsip.so "$WORK"/from-deb/usr/share/doc/heapsip/examples/systemd/*.conf
    grep -x Environment=LD_PRELOAD=/opt/heapsip/lib/libheapsip.so \
        "$WORK"/from-tarball/share/doc/heapsip/examples/systemd/*.conf
}

@test "uninstall removes all that install made, and nothing else" {
    [[ $(cd "$WORK/it's staged" && find . ! -type d) == ./opt/heapsip/bin/neighbour ]]
}

@test "pkg-config finds the header after a move, and a program that includes it runs without heapsip" {
    export PKG_CONFIG_PATH=$WORK/from-tarball/lib/pkgconfig
    printf '#include <heapsip.h>\nint main(void) { heapsip_label("test"); return 0; }\n' >program.c
    read -ra flags < <(pkg-config --cflags --libs heapsip)
    cc program.c "${flags[@]}" -o program
    ./program
    [[ $(pkg-config --variable=preload heapsip) -ef $WORK/from-tarball/lib/libheapsip.so ]]
    [[ "heapsip $(pkg-config --modversion heapsip)" == "$(heapsip --version)" ]]
}

@test "the manual page has every command and option, and no warning" {
    MANWIDTH=1000 LC_ALL=C man --warnings -M "$WORK/from-deb/usr/share/man" heapsip >page 2>warnings
    [[ ! -s warnings ]]
    for command in $(heapsip --help | sed -n '/^Commands:/,/^$/s/^  \([^ ]*\).*/\1/p'); do
        sed -En "/^   $command\$/,/^(   )?[a-zA-Z]+\$/p" page >section
        grep -q "heapsip $command" section
        for option in $(heapsip "$command" --help | grep -oP '^  (-., )?\K--(?!help)[a-z-]+'); do
            grep -qe "$option" section
        done
    done
    grep -qe --sample-bytes=SIZE page
}

@test "the library needs only libc, and the command loads libcurl and libmicrohttpd only for use" {
    [[ $(readelf -d "$LIBRARY" | grep -oP 'NEEDED.*\[\K[^]]+' | grep -v '^ld-linux') == libc.so.6 ]]
    LD_DEBUG=files LD_DEBUG_OUTPUT=loads heapsip run --quiet --ledgers ledgers -- true
    grep -q libglib loads.*
    run -1 grep -lE 'libcurl|libmicrohttpd' loads.*
}

@test "a library that is missing at run time is named with its package" {
    mkdir broken
    touch broken/libcurl.so.4 broken/libmicrohttpd.so.12
    LD_LIBRARY_PATH=broken run ! heapsip run --ledgers ledgers --listen "$(free_port)" -- touch started
    [[ $output == *"install the package libmicrohttpd12" ]]
    LD_LIBRARY_PATH=broken run ! heapsip run --ledgers ledgers --parca "http://127.0.0.1:$(free_port)" -- touch started
    [[ $output == *"install the package libcurl4" && ! -e started ]]
}

@test "a library that is missing at build time is named with its package before anything is compiled" {
    mkdir modules
    cp -s /usr/lib/*/pkgconfig/*.pc modules
    rm modules/jansson.pc
    PKG_CONFIG_LIBDIR=$PWD/modules:/usr/share/pkgconfig run ! make_in "$ROOT" BUILD="$PWD/build"
    [[ $output == *"apt-get install libjansson-dev\`"* && ! -e build ]]
    # The check knows each package of the list, but for the one that runs it.
    diff <(grep -oP '^need \K\S+' "$ROOT/scripts/check-build-packages" | sort) \
        <(grep -vx make "$ROOT/scripts/packages-build.txt" | sort)
}

@test "clang builds without a warning, and its build works" {
    make_in "$ROOT" install CC=clang CFLAGS='-O1 -Werror' BUILD="$PWD/build" PREFIX="$PWD/prefix"
    works "$PWD/prefix"
}

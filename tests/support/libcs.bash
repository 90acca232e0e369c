# Other C libraries, without containers. Load it after common and systems.
# shellcheck disable=SC2153 # common.bash sets ROOT.
#
# Programs for glibc are built once, against 2.17. Their loader and their libraries are behind the links $LIBCS/loader
# and $LIBCS/current, which use_libc turns. This machine's programs, when they start any, run on this machine's libc.
export LIBCS=$BATS_FILE_TMPDIR SOURCES=$ROOT/tests/systems/libcs

old_toolchain() {
    conda_environment sysroot_linux-64=2.17 libstdcxx-devel_linux-64=12 libgcc-devel_linux-64=12 libstdcxx-ng=12
}

# compiler NAME WORDS...: writes a command that runs these words, with its own arguments in place of the word ARGUMENTS.
compiler() {
    local words
    words=$(printf '%q ' "${@:2}")
    printf '#!/bin/bash\nexec %s\n' "${words/ARGUMENTS/\"\$@\"}" >"$LIBCS/$1"
    chmod +x "$LIBCS/$1"
}

# Writes $LIBCS/glibc-cc, glibc-c++ and musl-cc.
make_compilers() {
    local prefix sysroot gcc_files old
    prefix=$(old_toolchain)
    sysroot=$prefix/x86_64-conda-linux-gnu/sysroot
    gcc_files=$(echo "$prefix"/lib/gcc/x86_64-conda-linux-gnu/12.*)
    old=(--sysroot="$sysroot" -B"$sysroot/usr/lib64" -L"$sysroot/usr/lib64" -L"$sysroot/lib64" -L"$prefix/lib"
        -B"$gcc_files" "-Wl,--dynamic-linker=$LIBCS/loader"
        "-Wl,--disable-new-dtags,-rpath,$LIBCS/current:$prefix/lib,-rpath-link,$sysroot/lib64:$prefix/lib")
    compiler glibc-cc gcc "${old[@]}" ARGUMENTS -ldl -Wl,--push-state,--no-as-needed -lm -Wl,--pop-state
    compiler glibc-c++ g++ "${old[@]}" -nostdinc++ -isystem "$gcc_files/include/c++" \
        -isystem "$gcc_files/include/c++/x86_64-conda-linux-gnu" ARGUMENTS -ldl
    mkdir "$LIBCS/kernel"
    ln -s /usr/include/{linux,asm-generic,x86_64-linux-gnu/asm} "$LIBCS/kernel"
    # Unlike Alpine's compiler, musl-gcc makes no index of the unwind tables by itself.
    compiler musl-cc musl-gcc -Wl,--eh-frame-hdr,--allow-shlib-undefined -idirafter "$LIBCS/kernel" ARGUMENTS
    mkdir "$LIBCS/for-musl"
    "$LIBCS/musl-cc" -shared -fPIC -o "$LIBCS/for-musl/ld-linux-x86-64.so.2" "$SOURCES/for_libstdc++.c"
}

debian_libraries() {
    local root
    root=$(debian_root "$1" --variant=extract --include=libc6,libstdc++6,libgcc-s1,dash,coreutils) &&
        dirname "$(find "$root" -name libc.so.6 -print -quit)"
}

# use_libc 2.17|2.28|2.31|2.41|2.43|musl: sets KIND to glibc or musl, which names the compiler of C and the folder of its programs.
# Debian has no C++ library for musl, so C++ programs are those built for glibc 2.17, which musl can run.
use_libc() {
    local folder
    KIND=glibc
    case $1 in
    2.17) folder=$(old_toolchain)/x86_64-conda-linux-gnu/sysroot/lib64 ;;
    2.28) folder=$(conda_environment sysroot_linux-64=2.28)/x86_64-conda-linux-gnu/sysroot/lib64 ;;
    2.31) folder=$(debian_libraries bullseye) ;;
    2.41) folder=$(debian_libraries trixie) ;;
    2.43) folder=$(debian_libraries sid) ;;
    musl) KIND=musl folder=$LIBCS/for-musl ;;
    esac
    ln -sfn "$folder" "$LIBCS/current"
    if [[ $KIND == musl ]]; then
        ln -sf /lib/ld-musl-x86_64.so.1 "$LIBCS/loader"
    else
        ln -sf "$folder/ld-linux-x86-64.so.2" "$LIBCS/loader"
        "$LIBCS/loader" "$folder/libc.so.6" | grep -F "version $1"
    fi
}

# build_libgc FOLDER: Debian's source of libgc, as a shared library for musl, with its headers.
build_libgc() {
    local mirror apt
    # shellcheck disable=SC2016 # apt expands it.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    mkdir -p "$1/lists/partial" && cd "$1" || return 1
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror bookworm main" >sources.list
    apt=(apt-get -qq -o Dir::Etc::SourceList="$1/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$1/lists"
        -o Dir::Cache="$1")
    "${apt[@]}" update && "${apt[@]}" source --download-only libgc && tar -xf libgc_*.orig.tar.* --strip-components=1 &&
        "$LIBCS/musl-cc" -O1 -shared -fPIC -Iinclude -D_GNU_SOURCE -DGC_THREADS -DGC_BUILTIN_ATOMIC -DNO_GETCONTEXT \
            -DALL_INTERIOR_POINTERS -DUSE_MMAP -DNO_EXECUTE_PERMISSION -o libgc.so extra/gc.c &&
        rm -r lists
}

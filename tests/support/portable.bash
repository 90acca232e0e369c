# For tests of what `make portable` writes. Load it after common.

# portable_tarball CPU: prints its path. Test files run side by side, and so take turns to build.
portable_tarball() {
    (cd "$ROOT" && flock "$BUILD" env -u MAKELEVEL -u MAKEFLAGS \
        make -s -j"$(nproc)" BUILD="$(realpath --relative-base=. "$BUILD")" portable ARCH="$1" >&2) &&
        echo "$BUILD"/heapsip-*-linux-"$1".tar.gz
}

# unpack_portable CPU FOLDER: FOLDER gets bin/, lib/ and the rest.
unpack_portable() {
    local tarball
    tarball=$(portable_tarball "$1") && mkdir -p "$2" &&
        flock "$BUILD" tar -xf "$tarball" --strip-components=1 -C "$2"
}

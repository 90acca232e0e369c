#!/usr/bin/env bats
# Building heapsip on other systems than Debian 12.
load ../support/common
load ../support/systems

unpack_source() {
    (cd "$ROOT" && packaging/write-tarball "$BATS_TEST_TMPDIR/source.tar.gz")
    tar -xf source.tar.gz
}

@test "on Debian 13, the build has no warning, and make check passes" {
    packages=$(cat "$ROOT"/scripts/packages-{build,check}.txt | paste -sd ,)
    trixie=$(debian_root trixie --variant=apt --include="$packages")
    unpack_source
    # shellcheck disable=SC2016 # The inner shell expands them.
    run -0 unshare --mount sh -ec 'mount --bind "$PWD" "$0/tmp" && mount --rbind /proc "$0/proc" && mount --rbind /dev "$0/dev"
        exec chroot "$0" env -i PATH=/usr/bin:/usr/sbin make -s -j"$(nproc)" -C /tmp/source deps-check check' "$trixie"
    [[ $output == *" passed, 0 failed"* && ${output,,} != *warning:* ]]
    readelf --string-dump .comment source/build/bin/heapsip | grep 'GCC: (Debian 14\.'
}

# bats test_tags=ci
@test "where there is no apt, make deps lists every package, and says which are for the build" {
    unpack_source
    mkdir programs
    for program in make cc cat find fold sed uname; do ln -s "/usr/bin/$program" programs; done
    run ! env -i PATH="$PWD/programs" make -C source deps
    [[ $output == *"there is no apt here"*"From scripts/packages-build.txt:"*libdw-dev*"From scripts/packages-check.txt:"* ]]
    [[ $output != *"not found"* && $output != *"No such file"* ]]
    while read -r package; do
        [[ $output == *" $package "* ]]
    done < <(cat source/scripts/packages-{build,check,portable,test}.txt)
}

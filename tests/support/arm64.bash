# An arm64 system, under emulation. Load common.bash, systems.bash and machine.bash first.
# shellcheck disable=SC2153 # common.bash sets ROOT.

# arm64_root: prints a Debian 12 root for arm64. It is only unpacked, since its programs cannot run here.
arm64_root() {
    debian_root bookworm --arch=arm64 --variant=extract --skip=output/dev \
        --include=linux-image-cloud-arm64,kmod,mount,util-linux,procps,libc-bin,base-files,ncurses-bin \
        --include=bash,dash,coreutils,diffutils,findutils,grep,sed,mawk,gzip,jq,bats \
        --include=libc6-dbg,libstdc++6,libunwind8,libgc-dev,libjemalloc2,sqlite3,perl-base,python3,ruby,erlang-base
}

# The machine's first process, which does what start_machine asks of systemd.
arm64_init() {
    export PATH=/usr/bin:/usr/sbin:/bin:/sbin HOME=/root
    mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t devtmpfs dev /dev
    exec &>/dev/ttyAMA0
    mkdir /dev/shm /mnt && mount -t tmpfs shm /dev/shm && ln -s /proc/self/fd /dev/fd
    ln -s fd/0 /dev/stdin && ln -s fd/1 /dev/stdout && ln -s fd/2 /dev/stderr
    ln -s mawk /usr/bin/awk && echo root:x:0:0::/root:/bin/bash >/etc/passwd
    mount /dev/nvme0n2 /mnt && cp -R --preserve=mode /mnt/* / && bash /answer-requests
}

# make_bootable ROOT FOLDER
make_bootable() {
    cp -al "$1" "$2" && depmod --basedir "$2" "$(basename "$2"/lib/modules/*)" &&
        printf '#!/bin/bash\n%s\narm64_init\n' "$(declare -f arm64_init)" >"$2/sbin/init" && chmod +x "$2/sbin/init"
}

# start_arm64_machine FILES: its CPU is that of Graviton 2. One that signs addresses is far slower to emulate.
start_arm64_machine() {
    local root
    root=$(arm64_root) && root=$(cached "${root##*/}-$(declare -f arm64_init | cksum | cut -d ' ' -f 1)" make_bootable "$root") &&
        start_machine "$root" "$1" qemu-system-aarch64 -M virt -cpu neoverse-n1
}

# make_for_arm64 TARGET...: builds these files of $BUILD/aarch64, with signed return addresses unless PROTECTION is
# `none`. The root lacks the command's libraries, which these do not need, so the check for them is left out.
make_for_arm64() {
    local root flags
    root=$(arm64_root) || return 1
    flags="-mbranch-protection=${PROTECTION:-standard} -Wno-psabi --sysroot=$root"
    (cd "$ROOT" && env -u MAKELEVEL -u MAKEFLAGS make -s -j"$(nproc)" BUILD="$BUILD/aarch64" \
        --assume-old="$BUILD/aarch64/packages.ok" \
        CC="aarch64-linux-gnu-gcc $flags" CXX="aarch64-linux-gnu-g++ $flags" "$@")
}

# arm64_root: prints a Debian 12 root for arm64. It is only unpacked, since its programs cannot run here.
arm64_root() {
    debian_root bookworm --arch=arm64 --variant=extract --skip=output/dev \
        --include=linux-image-cloud-arm64,kmod,mount,util-linux,procps,libc-bin,base-files,ncurses-bin \
        --include=bash,dash,coreutils,diffutils,findutils,grep,sed,mawk,gzip,jq,bats \
        --include=libstdc++6,libunwind8,libgc-dev,libjemalloc2,sqlite3,perl-base,python3,ruby,erlang-base
}

# For tests/systems/*.bats, which need another system: a virtual machine, another libc or a runtime from conda-forge.
# What is downloaded or built for them is kept in a cache outside the tree. Delete that folder to start afresh.
export SYSTEMS_CACHE=${HEAPSIP_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/heapsip-tests}

# cached NAME COMMAND...: prints the cache's folder for NAME. Unless it is complete, COMMAND runs first, with the folder
# as a last argument. Whatever decides the contents belongs in NAME. Tests may call this side by side.
cached() {
    local folder=$SYSTEMS_CACHE/$1
    mkdir -p "$SYSTEMS_CACHE"
    (
        flock 9
        [[ ! -e $folder.complete ]] || exit 0
        rm -rf --one-file-system "$folder"
        "${@:2}" "$folder" >&2 9>&- && touch "$folder.complete"
    ) 9>"$folder.lock" && echo "$folder"
}

# conda_environment PACKAGE...: prints a prefix that holds these packages of conda-forge, such as ruby=3.4.
conda_environment() {
    cached "conda-$(printf '%s' "$*" | tr -c 'A-Za-z0-9.' -)" \
        micromamba create --yes --quiet --override-channels --channel conda-forge "$@" --prefix
}

# debian_root SUITE MMDEBSTRAP_OPTION...: prints the folder of a Debian root made with these options, from this
# machine's package sources. It holds device nodes, so copy it with `cp -a` only.
debian_root() {
    cached "debian-$1-$(cksum <<<"$*" | cut -d ' ' -f 1)" bootstrap_debian "$@"
}

bootstrap_debian() {
    local mirror
    # shellcheck disable=SC2016 # apt expands it.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    mmdebstrap --quiet "${@:2:$#-2}" "$1" "${@: -1}" ${mirror:+"$mirror"}
}

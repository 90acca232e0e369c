#!/usr/bin/env bats
# What lets one libheapsip.so load into every libc. tests/systems/libcs.bats runs it on the others.
load support/common

@test "the library needs no symbol version above glibc 2.17, and no object but libc" {
    [[ $(readelf -VW "$LIBRARY" | grep -oP 'Name: \K\S+' | sort -V | tail -n 1) == GLIBC_2.17 ]]
    [[ $(readelf -d "$LIBRARY" | grep -oP 'NEEDED.*\[\K[^]]+') == libc.so.6 ]]
}

@test "musl has every symbol that the library cannot do without" {
    names() { awk -v kinds="$1" '$(NF - 1) ~ kinds { sub(/@.*/, "", $NF); print $NF }' | sort -u; }
    nm -D "$LIBRARY" | names U >needed
    grep -qx getauxval needed
    run -0 comm -23 needed <(nm -D --defined-only /lib/ld-musl-*.so.1 | names .)
    [[ -z $output ]]
}

# What `record` and tests/released.bats both do, in the current folder. Load it after support/common.
RELEASED=$ROOT/tests/released

# build_shop RELEASE_FOLDER: against that release's header.
build_shop() {
    cc -O1 -g -ffile-prefix-map="$RELEASED"=. -ffile-prefix-map="$PWD"=. -I"$1" -o shop "$RELEASED/shop.c"
}

# start_shop RUN_OPTION...: records ./shop until it is ready. Sets `runner` and `shop`.
start_shop() {
    : >said
    HEAPSIP_SEED=1 heapsip run --quiet --sample-bytes 1K "$@" -- ./shop >said 3>&- &
    runner=$!
    eventually grep -q ready said
    shop=$(pgrep -P "$runner" -x shop)
}

kill_shop() {
    [[ -z ${shop-} ]] || kill -KILL "$shop"
    [[ -z ${runner-} ]] || wait "$runner" || true
    shop='' runner=''
}

# describe_interface FOLDER: the stored FOLDER serves the reading commands, and a new recording into ./out the rest.
describe_interface() {
    local port
    port=$(free_port)
    export HEAPSIP_LEDGERS=$PWD/ledgers
    start_shop --out out --every 1s --listen "$port"
    eventually exists 'out/*/*.request.pb.gz'
    "$RELEASED/describe" interface "$1" "$shop" "$port" "$ROOT/tests/fuzz/seeds/crash_dump/small"
    nm -D --defined-only "$LIBRARY" | awk '$3 ~ /^heapsip/ { print "symbol " $3 }'
    kill_shop
}

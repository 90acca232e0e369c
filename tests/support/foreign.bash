# For the programs of tests/foreign/. Load it after stories.
export FOREIGN=$ROOT/tests/foreign

# With the `go` that is on the PATH.
go_story() {
    local flags
    for flags in -ldflags= '-ldflags=-s -w'; do
        rm -rf out
        CC=gcc CGO_ENABLED=1 go build "$flags" -o strings "$FOREIGN/strings.go"
        profile --every 500ms --sample-bytes 16K -- ./strings
        blames main.forget 60000000 2
        heapsip convert out -o stacks.folded
        grep -E '^runtime\.goexit[^;]*;main\.main\.func1;main\.forget;' stacks.folded
    done
}

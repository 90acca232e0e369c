#!/usr/bin/env bats
# Full disks, small caps, other users and damaged ledgers: the host runs on, and the user is told once.
# shellcheck disable=SC2154,SC2016,SC2030,SC2031,SC2317
load support/common
load support/collector

@test "--keep holds the cap by thinning, keeps the history long and deletes only our files" {
    mkdir -p out/notes.20200101T000000Z.1.ab/inner out/photos
    echo mine | tee out/00000001.periodic.pb.gz out/photos/00000001.periodic.pb.gz >out/notes.20200101T000000Z.1.ab/a.txt
    foreign=$(du -sk out | cut -f1)
    start heapsip run --every 100ms --keep 64K -- puppet hold 5 await go
    while ! exists 'out/*/0000004?.periodic.pb.gz'; do
        (($(du -sk out 2>/dev/null | cut -f1) <= foreign + 64))
        kill -0 "$pid"
        sleep 0.1
    done
    touch go
    wait "$pid"
    exists 'out/puppet.*/00000001.periodic.pb.gz'
    exists 'out/puppet.*/*.final.pb.gz'
    widest_gap=$(basename -a out/puppet.*/* | awk -F. '$1 - last > gap { gap = $1 - last } { last = $1 } END { print gap }')
    (($(count 'out/puppet.*/*') >= 10 && widest_gap <= 16))
    [[ $(cat out/0* out/photos/* out/notes*/a.txt | xargs) == "mine mine mine" ]]
}

@test "a full disk gives one message and no partial file, and writing resumes" {
    scene() {
        mkdir out && mount -t tmpfs -o size=256k none out
        start heapsip run --quiet --every 100ms -- puppet hold 5 await go
        eventually exists 'out/*/*.periodic.pb.gz'
        cat /dev/zero >out/ballast || true
        eventually test -s said
        eventually sh -c 'heapsip ps | grep -q "^Fault: .*No space left"'
        sleep 0.5
        gzip -t out/puppet.*/*
        test "$(find out/puppet.* -type f ! -name '*.pb.gz' | wc -l)" = 0
        written=$(count 'out/*/*.pb.gz')
        rm out/ballast
        eventually has_at_least $((written + 2)) 'out/*/*.pb.gz'
        touch go
        wait "$pid"
        exists 'out/*/*.final.pb.gz'
    }
    privately scene
    [[ $(<said) == "heapsip: cannot write profiles to $PWD/out: No space left on device; heapsip keeps trying" ]]
}

@test "a final profile that finds the disk full is written when there is room" {
    scene() {
        mkdir out && mount -t tmpfs -o size=64k none out
        cat /dev/zero >out/ballast || true
        heapsip run --quiet -- puppet hold 5 2>said
        test "$(ls out)" = ballast
        rm out/ballast
        eventually exists 'out/*/*.final.pb.gz'
        eventually is_empty ledgers
    }
    privately scene
    [[ $(wc -l <said) == 1 ]]
}

@test "collect fails, and keeps the ledger, if it cannot write" {
    preloaded HEAPSIP_COLLECTOR=none puppet hold 5
    touch file
    run -1 heapsip collect --once --out file/out
    [[ $output == *"file/out: Not a directory"*"their ledgers stay in $PWD/ledgers" ]]
    heapsip collect --once
    exists 'out/*/*.final.pb.gz'
}

@test "with tmpfs full, COMMAND runs and one message says why it is unprofiled" {
    scene() {
        unset HEAPSIP_LEDGERS
        mount -t tmpfs -o size=64k none /dev/shm
        cat /dev/zero >/dev/shm/ballast || true
        heapsip run --quiet -- sh -c 'puppet hold 5; puppet touch ran' 2>said
        is_empty /dev/shm/heapsip-0
    }
    privately scene
    [[ -e ran && $(wc -l <said) == 1 && $(<said) == *"/dev/shm/heapsip-0: No space left on device"* ]]
}

@test "tmpfs that fills up under a host gives one message, and totals that are still near" {
    scene() {
        mkdir ledgers && mount -t tmpfs -o size=400k none ledgers
        heapsip run --quiet --sample-bytes 1K -- puppet hold 2000 2>said
    }
    privately scene
    [[ $(wc -l <said) == 1 && $(<said) == *"file system is full"* && $(fact note out/*/*.final.pb.gz) == *ledger* ]]
    within "$(cumulative hold --type alloc_space out/*/*.final.pb.gz)" 2000000000 20
}

@test "a sidecar whose ledger folder is deleted says so and fails, so that it is started again" {
    start heapsip collect --stay
    eventually exists 'ledgers/*.socket'
    rm -r ledgers
    status=0
    wait "$pid" || status=$?
    [[ $status == 1 && $(<said) == *"ledgers was deleted"* ]]
}

@test "a collector with too few descriptors says so, and leaves the work to the next" {
    run -0 prlimit --nofile=28 heapsip run --quiet -- puppet hold 5
    [[ $output == *"needs a limit of at least 32 open files"*"heapsip collect --once"* ]]
    heapsip run -- true
    exists 'out/puppet.*/*.final.pb.gz'
}

@test "a small limit on the stack, meant for the host, leaves the collector and its listener working" {
    exactly
    port=$(free_port)
    start prlimit --stack=65536 --core=0 heapsip run --listen "$port" -- puppet hold 5 touch ready await go
    eventually exists ready
    eventually eval 'heapsip ps --json | jq -en "input.processes[0].collected"'
    [[ $(cumulative hold "http://127.0.0.1:$port") == 5000000 ]]
    touch go
    wait "$pid"
    grep -q '5.0 MB 100%  hold' said
}

@test "an unwritable output folder gives one message, and writing starts when it is mended" {
    make_public_copy
    mkdir -m 555 "$public/out"
    install -d -o nobody "$public/ledgers"
    start "${AS_NOBODY[@]}" heapsip run --quiet --every 100ms --out "$public/out" --ledgers "$public/ledgers" -- \
        puppet hold 5 await "$public/go"
    eventually test -s said
    sleep 0.5
    chown nobody "$public/out" && chmod 700 "$public/out"
    eventually exists "$public/out/*/00000001.periodic.pb.gz"
    touch "$public/go"
    wait "$pid"
    [[ $(wc -l <said) == 1 && $(<said) == *"$public/out: Permission denied"* ]]
}

@test "a deleted output folder gives one message, and is made again" {
    start heapsip run --quiet --every 100ms -- puppet hold 5 spike 20 await go
    eventually exists 'out/*/*.peak.pb.gz'
    mv out deleted
    eventually exists 'out/*/*.periodic.pb.gz'
    touch go
    wait "$pid"
    exists 'out/*/*.final.pb.gz'
    exists 'out/*/*.peak.pb.gz'
    [[ $(<said) == "heapsip: $PWD/out was deleted; it is made again for new profiles" ]]
}

@test "a deleted ledger folder costs no profile" {
    start heapsip run --quiet --every 100ms -- puppet hold 5 touch ready await go
    eventually exists 'out/*/*.periodic.pb.gz'
    rm -r ledgers
    run -1 heapsip dump "$(<ready)"
    [[ $output == *"its ledger was deleted"* ]]
    touch go
    wait "$pid"
    exists 'out/*/*.final.pb.gz'
}

@test "under plain preload a fault reaches syslog and the terminal" {
    scene() {
        mkdir dev dev/pts dev/shm && touch dev/null dev/ptmx
        mount --bind /dev/null dev/null
        mount -t devpts -o newinstance,ptmxmode=666 none dev/pts
        mount --bind dev/pts/ptmx dev/ptmx
        mount --rbind dev /dev
        start timeout 60 "$PYTHON" -c 'import socket
log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
log.bind("/dev/log")
open("logged", "wb").write(log.recv(4096))'
        eventually test -S /dev/log
        touch out
        "$PYTHON" "$ROOT/tests/support/terminal.py" fault_under_preload
        wait "$pid"
        rm out
        eventually no_collector
    }
    privately scene
    grep -E "heapsip\[[0-9]+\]: cannot write profiles to $PWD/out: Not a directory" logged
}

@test "a link or folder that another user planted as the output folder is not followed" {
    mkdir -m 1777 shared victim
    ln -s ../victim shared/link
    mkdir -m 777 shared/folder
    chown -h nobody shared/link shared/folder
    for out in shared/link shared/link/below shared/folder; do
        run -0 heapsip run --quiet --out "$out" --ledgers "ledgers-${out##*/}" -- puppet touch ran
        [[ ${#lines[@]} == 1 && $output == *"belongs to another user"* ]]
        kill -TERM "$(collectors "$PWD/$out")"
    done
    [[ -e ran ]]
    is_empty victim
    is_empty shared/folder
    ln -s ../victim shared/own
    heapsip run --out shared/own -- true
    exists 'victim/true.*'
}

@test "a link or folder planted under a process's name is not followed" {
    mkdir victim
    start heapsip run --quiet --every 100ms -- puppet await go
    eventually exists 'out/*/*.periodic.pb.gz'
    folder=$(echo out/*)
    kill -STOP "$(collectors)"
    mv "$folder" moved && ln -s ../victim "$folder"
    kill -CONT "$(collectors)"
    eventually grep -q 'Not a directory' said
    rm "$folder" && mv -T "$(install -d -o nobody planted && echo planted)" "$folder" || true
    sleep 0.5
    is_empty victim
    [[ -z $(find out -user nobody -type d ! -empty) ]]
    rm -r "$folder"
    touch go
    wait "$pid"
}

@test "a planted default ledger folder is not used" {
    scene() {
        unset HEAPSIP_LEDGERS
        mount -t tmpfs none /dev/shm
        mkdir victim
        ln -s "$PWD/victim" /dev/shm/heapsip-0 && chown -h nobody /dev/shm/heapsip-0
        heapsip run --quiet -- puppet touch ran 2>said
        is_empty victim
        rm /dev/shm/heapsip-0 && install -d -m 777 -o nobody /dev/shm/heapsip-0
        heapsip run --quiet -- puppet touch ran 2>>said
        is_empty /dev/shm/heapsip-0
    }
    privately scene
    [[ -e ran && $(grep -c 'belongs to another user.*runs unprofiled' said) == 2 && $(wc -l <said) == 2 ]]
}

@test "root serves a descendant of another user, also after its collector was replaced, but no stranger" {
    make_public_copy
    mkdir -m 777 "$public/flags"
    scene() {
        unset HEAPSIP_LEDGERS
        mount -t tmpfs none /dev/shm
        export HEAPSIP_EVERY=100ms HEAPSIP_SAMPLE_BYTES=1K
        start heapsip run --exec -- "${AS_NOBODY[@]}" puppet hold 7 touch "$0/flags/guest" await "$0/flags/go"
        eventually exists "$0/flags/guest" # or the stranger might make root's folder
        start "${AS_NOBODY[@]}" env LD_PRELOAD="$LIBRARY" HEAPSIP_LEDGERS=/dev/shm/heapsip-0 \
            HEAPSIP_FAMILY=0123456789abcdef puppet spread 9 touch "$0/flags/stranger" await "$0/flags/go"
        eventually exists "$0/flags/stranger"
        eventually exists 'out/puppet.*/*.periodic.pb.gz'
        test "$(count '/dev/shm/heapsip-guest.*')" = 2
        heapsip dump "$(cat "$0/flags/guest")" | grep "^$PWD/out/puppet"
        kill -KILL "$(collectors)"
        touch "$0/flags/go"
        wait
        heapsip collect --once
        test "$(count 'out/puppet.*')" = 1
        test "$(cumulative hold out/puppet.*/*.final.pb.gz)" = 7000000
        is_empty /dev/shm/heapsip-0
    }
    privately scene "$public"
}

@test "a root sidecar serves another user's folder, whose ledgers others cannot read" {
    make_public_copy
    install -d -m 755 -o nobody "$public/ledgers"
    export HEAPSIP_LEDGERS=$public/ledgers
    "${AS_NOBODY[@]}" env LD_PRELOAD="$LIBRARY" HEAPSIP_COLLECTOR=none HEAPSIP_OUT="$public/forbidden" puppet hold 5
    run ! setpriv --reuid 1 --regid 1 --clear-groups cat "$public"/ledgers/*.ledger
    heapsip collect --once
    exists 'out/puppet.*/*.final.pb.gz'
    [[ ! -e $public/forbidden ]]
}

@test "links, pipes and rubbish in a ledger folder are passed over" {
    preloaded HEAPSIP_COLLECTOR=none puppet hold 5
    good=$(basename ledgers/*.ledger)
    key=${good%%.*}
    cp "ledgers/$good" precious
    cp precious before
    ln -s ../precious "ledgers/$key.1.0000000000000001.ledger"
    ln precious "ledgers/$key.2.0000000000000002.ledger"
    mkfifo "ledgers/$key.3.0000000000000003.ledger"
    head -c 9000 /dev/urandom >"ledgers/$key.4.0000000000000004.ledger"
    head -c 100 precious >"ledgers/$key.5.0000000000000005.ledger"
    cp precious "ledgers/$key.6.0000000000000006.ledger"
    "$PYTHON" "$ROOT/tests/support/ledger.py" set version 9 "ledgers/$key".6.*
    run -0 timeout 60 heapsip collect --once
    [[ $output == *"4.ledger: not a ledger"* && $output == *"5.ledger: the ledger is cut short"* ]]
    [[ $output == *"6.ledger: the ledger has version 9"* && $(count 'out/*/*.final.pb.gz') == 1 ]]
    exists "ledgers/$key.6.*"
    cmp precious before
}

@test "a ledger that is cut while its host lives harms no other" {
    start heapsip run --quiet --every 100ms -- sh -c 'puppet hold 20 touch ready await never; puppet hold 30'
    eventually exists 'out/puppet.*/*.periodic.pb.gz'
    eventually exists ready
    truncate -s 5000 ledgers/*."$(<ready)".*.ledger
    eventually test -s said
    kill -KILL "$(<ready)"
    wait "$pid"
    [[ $(grep -c 'no profile of puppet.*cut short' said) == 1 && $(count 'out/puppet.*/*.final.pb.gz') == 1 ]]
    eventually is_empty ledgers
}

@test "what killed processes left is swept away, but a dead ledger only after a week" {
    scene() {
        unset HEAPSIP_LEDGERS
        mount -t tmpfs none /dev/shm
        preloaded HEAPSIP_COLLECTOR=none HEAPSIP_OUT=forgotten puppet
        cd /dev/shm/heapsip-0
        touch 0000000000000001.lock 0000000000000001.socket .0000000000000001.1.0000000000000001.ledger
        touch -d '8 days ago' ./* .0*
        heapsip collect --once
        test "$(ls -A)" = "$(echo *.ledger)"
        touch -d '8 days ago' ./*
        heapsip collect --once
        is_empty .
    }
    privately scene
}

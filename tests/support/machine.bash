# A virtual machine for the tests of one file: setup_file starts it, each test runs functions in it, and teardown_file
# stops it. It is emulated, has no network card, and forgets all changes. Load systems.bash first.
MACHINE=${MACHINE:-$BATS_FILE_TMPDIR/machine}

# systemd_root: prints a Debian 12 root for x86-64 with systemd, podman, some servers and what heapsip needs to run.
systemd_root() {
    INITRD=No debian_root bookworm --variant=apt --skip=output/dev \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt=force-unsafe-io \
        --include=systemd-sysv,udev,dbus,linux-image-cloud-amd64,podman,crun,catatonit,procps,jq,curl,iproute2 \
        --include=libglib2.0-0,libjansson4,libprotobuf-c1,libdw1,libcurl4,libmicrohttpd12,libdebuginfod1 \
        --include=nginx-light,redis-server,memcached
}

# make_disk FOLDER SIZE FILE
make_disk() {
    mke2fs -q -t ext4 -O ^has_journal -d "$1" "$3" "$2"
}

# Runs in the machine. A request is a line with a length, then a script of that length. The answer is a line with the
# script's status and its output in base64.
answer_requests() {
    local length status
    modprobe -a virtio_pci virtio_console
    until [[ -e /dev/vport0p1 ]]; do sleep 0.1; done
    exec 3<>/dev/vport0p1
    # The port reads as ended until QEMU has said that its side is open. A write waits for that.
    echo >&3
    while read -r length <&3; do
        head -c "$length" <&3 >/run/request
        bash /run/request &>/run/answer </dev/null 3>&- && status=0 || status=$?
        echo "$status $(base64 -w 0 /run/answer)" >&3
        rm /run/answer
    done
}

# start_machine ROOT FILES QEMU...: boots a Debian root that has systemd and a cloud kernel, with that QEMU command. The
# contents of the folder FILES are copied over its root. They come on a second disk, so that the first can be cached.
# That kernel has NVMe built in, so the boot needs neither an initrd nor udev, which would take most of its time.
start_machine() {
    local root=$1 files=$2 disk
    disk=$(cached "${root##*/}.disk" make_disk "$root" 3G) || return 1
    mkdir -p "$MACHINE"
    { declare -f answer_requests && echo answer_requests; } >"$files/answer-requests"
    make_disk "$files" 300M "$MACHINE/files"
    local first='mount /dev/nvme0n2 /mnt && cp -R --preserve=mode /mnt/* / && exec bash /answer-requests'
    local kernel=(root=/dev/nvme0n1 rootwait rw quiet panic=-1 mitigations=off cryptomgr.notests console=ttyS0
        systemd.mask={systemd-{udevd,udev-trigger},podman{,-restart,-auto-update}}.service
        "systemd.run=\"sh -c '$first'\"")
    mkfifo "$MACHINE"/port.{in,out}
    timeout 3600 "${@:3}" -accel tcg -m 1536 -nodefaults -nic none -display none -no-reboot \
        -serial "file:$MACHINE/console" -kernel "$root"/boot/vmlinuz-* -append "${kernel[*]}" \
        -device nvme,serial=disks \
        -drive "id=root,file=$disk,format=raw,if=none,snapshot=on" -device nvme-ns,drive=root \
        -drive "id=files,file=$MACHINE/files,format=raw,if=none" -device nvme-ns,drive=files \
        -chardev "pipe,id=port,path=$MACHINE/port" -device virtio-serial-pci -device virtserialport,chardev=port \
        </dev/null >"$MACHINE/log" 2>&1 3>&- &
    echo $! >"$MACHINE/pid"
    await_machine >/dev/null
}

stop_machine() {
    [[ ! -e $MACHINE/pid ]] || kill "$(<"$MACHINE/pid")"
}

await_machine() {
    local line
    if ! read -rt 800 line <>"$MACHINE/port.out"; then
        echo "the machine does not answer" && tail "$MACHINE/log" "$MACHINE/console"
        return 1
    fi >&2
    echo "$line"
}

# ask_machine SCRIPT: runs it in the machine, as root, and gives its output and status.
ask_machine() {
    local answer
    printf '%d\n%s' "$(printf %s "$1" | wc -c)" "$1" 1<>"$MACHINE/port.in"
    answer=$(await_machine) || return 1
    base64 -d <<<"${answer#* }"
    return "${answer%% *}"
}

# fails COMMAND...: unlike `!`, it stops a script if COMMAND succeeds.
fails() {
    ! "$@"
}

# in_machine FUNCTION ARGUMENT...: runs it there, traced, until a command fails. It can call common.bash's helpers and
# the functions that the array MACHINE_FUNCTIONS names.
in_machine() {
    ask_machine "$(declare -f fails eventually exists within cumulative "${MACHINE_FUNCTIONS[@]}" "$1")
        cd \$(mktemp -d); shopt -s inherit_errexit; set -ex; ${*@Q}"
}

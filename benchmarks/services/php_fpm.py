import struct
from pathlib import Path
from typing import Iterator

from support.service import Run, Service

BEGIN_REQUEST, PARAMETERS, INPUT = 1, 4, 5
CONFIGURATION = """
error_log = @FOLDER@/fpm.log
[shop]
listen = 127.0.0.1:@PORT@
pm = static
pm.max_children = 2
"""
APPLICATION = """<?php
$buffer = FFI::new('char[60000]', owned: !@LEAKS@, persistent: true);
echo 'ok', json_encode(range(1, 1000));
"""


def command(run: Run) -> list[str]:
    run.write("shop.php", APPLICATION)
    return [str(max(Path("/usr/sbin").glob("php-fpm*"))), "--nodaemonize", "--no-php-ini", "-d", "extension=ffi",
            "-d", "ffi.enable=1", "--fpm-config", run.write("fpm.conf", CONFIGURATION)]


def record(kind: int, body: bytes) -> bytes:
    """A FastCGI record."""
    return struct.pack(">BBHHxx", 1, kind, 1, len(body)) + body


def load(run: Run) -> Iterator[None]:
    parameters = {b"REQUEST_METHOD": b"GET", b"SCRIPT_FILENAME": bytes(run.folder / "shop.php")}
    pairs = b"".join(struct.pack(">BI", len(key), len(value) | 1 << 31) + key + value
                     for key, value in parameters.items())
    while True:
        with run.connect() as connection, connection.makefile("rb") as reply:
            connection.sendall(record(BEGIN_REQUEST, struct.pack(">H6x", 1)) + record(PARAMETERS, pairs) +
                               record(PARAMETERS, b"") + record(INPUT, b""))
            assert b"ok[1," in reply.read()
        yield


SERVICE = Service("PHP-FPM, 2 workers", "an FFI buffer has no owner, and outlives its request", "PHP owns it",
                  "leak", r"ffi\.so|FFI", command, load)

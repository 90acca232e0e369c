import itertools
from typing import Iterator

from support.service import LOOPBACK, Run, Service


def command(run: Run) -> list[str]:
    return ["memcached", "-l", LOOPBACK, "-p", str(run.port), "-m", "4096" if run.leaks else "6"]


def load(run: Run) -> Iterator[None]:
    with run.connect() as connection, connection.makefile("rwb") as stream:
        for number in itertools.count():
            for index in range(30):
                stream.write(f"set page:{number}:{index} 0 0 2000\r\n{'x' * 2000}\r\n".encode())
            stream.flush()
            assert all(stream.readline() == b"STORED\r\n" for _ in range(30))
            yield


SERVICE = Service("memcached, stripped", "new keys, with a limit far above the machine's room", "a limit of 6 MB",
                  "leak", r"memcached\+0x", command, load)

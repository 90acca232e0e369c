import itertools
from typing import Iterator

from support.service import LOOPBACK, Run, Service


def command(run: Run) -> list[str]:
    return ["redis-server", "--bind", LOOPBACK, "--port", str(run.port), "--save", ""]


def load(run: Run) -> Iterator[None]:
    expiry = "" if run.leaks else "PX 1000"
    with run.connect() as connection, connection.makefile("rwb") as stream:
        for number in itertools.count():
            for index in range(100):
                stream.write(f"SET session:{number}:{index} {'x' * 500} {expiry}\r\n".encode())
            stream.flush()
            assert all(stream.readline() == b"+OK\r\n" for _ in range(100))
            yield


SERVICE = Service("Redis, on jemalloc", "sessions are stored without an expiry", "they expire after a second",
                  "leak", "processInputBuffer|processInlineBuffer|setGenericCommand", command, load)

import contextlib
import itertools
import subprocess
import time
from pathlib import Path
from typing import Iterator

from support.service import LOOPBACK, Run, Service

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path())


def command(run: Run) -> list[str]:
    run.prepare(f"{PROGRAMS}/initdb", "--no-sync", "--auth=trust", "--username=shop", "data")
    return [f"{PROGRAMS}/postgres", "-D", "data", "-p", str(run.port), "-h", LOOPBACK, "-k", "", "-c", "fsync=off"]


def load(run: Run) -> Iterator[None]:
    """Three sessions write to a growing table, which fills the shared buffers. Only the first one leaks."""
    address = ["-h", LOOPBACK, "-p", str(run.port), "-U", "shop", "-d", "postgres"]
    while subprocess.run([PROGRAMS / "pg_isready", "-q", *address]).returncode == 1:
        time.sleep(0.2)
    psql = [PROGRAMS / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *address]
    subprocess.run([*psql, "-c", "create table orders (id int primary key, note text)"], check=True)
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(subprocess.Popen(psql, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                                                         text=True, bufsize=1)) for _ in range(3)]
        for number in itertools.count():
            session = sessions[number % 3]
            print(f"insert into orders select {number} * 40 + n, repeat('x', 1000) from generate_series(1, 40) n;",
                  file=session.stdin)
            for index in range(8):
                name = f"find_{number}_{index}"
                ending = "" if run.leaks and session is sessions[0] else f"deallocate {name};"
                print(f"prepare {name} as select * from orders where id = $1; execute {name}(7); {ending}",
                      file=session.stdin)
            yield


SERVICE = Service("PostgreSQL", "one of three sessions never deallocates its prepared statements",
                  "all deallocate them", "leak", "PrepareQuery|CachedPlan", command, load)

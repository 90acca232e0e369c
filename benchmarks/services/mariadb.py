import itertools
import subprocess
from typing import Iterator

from support.service import LOOPBACK, Run, Service


def command(run: Run) -> list[str]:
    settings = ["--no-defaults", f"--datadir={run.folder}/data", "--innodb-log-file-size=16M"]
    run.prepare("mariadb-install-db", *settings, "--skip-test-db")
    return ["mariadbd", *settings, f"--bind-address={LOOPBACK}", f"--port={run.port}", f"--socket={run.folder}/socket",
            "--skip-grant-tables", "--innodb-flush-log-at-trx-commit=0"]


def load(run: Run) -> Iterator[None]:
    client = ["mariadb", "--no-defaults", "-h", LOOPBACK, "-P", str(run.port)]
    with subprocess.Popen(client, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, bufsize=1) as session:
        print("create database shop; use shop; create table orders (id int primary key, note text);",
              file=session.stdin)
        for number in itertools.count():
            print(f"replace into orders values ({number % 100}, repeat('x', 1000));", file=session.stdin)
            for index in range(3):
                name = f"find_{number}_{index}"
                ending = "" if run.leaks else f"deallocate prepare {name};"
                print(f"prepare {name} from 'select * from orders where id = ?'; execute {name} using 7; {ending}",
                      file=session.stdin)
            yield


SERVICE = Service("MariaDB", "a session never deallocates its prepared statements", "it deallocates them",
                  "leak", "Prepared_statement|stmt_prepare", command, load)

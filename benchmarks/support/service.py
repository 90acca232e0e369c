"""What the files of benchmarks/services/ share: how a service is described, started and spoken to."""
import dataclasses
import http.client
import itertools
import shutil
import socket
import subprocess
import threading
from pathlib import Path
from typing import Callable, Iterator, Optional, Sequence

from support.measure import PROGRAMS

LOOPBACK = "127.0.0.1"
COMPILING = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Run:
    """One start of a service, with or without its planted leak, in a folder of its own."""

    leaks: bool
    folder: Path
    port: int
    user: Optional[str]  # whom the service runs as, if not the caller

    def write(self, name: str, text: str) -> str:
        """Replaces @PORT@ and @FOLDER@, and @LEAKS@ by true or false. Gives the file's path."""
        for key, value in (("PORT", self.port), ("FOLDER", self.folder), ("LEAKS", str(self.leaks).lower())):
            text = text.replace(f"@{key}@", str(value))
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def prepare(self, *command: str) -> None:
        """Runs a step that is not profiled, such as making a database."""
        subprocess.run(command, cwd=self.folder, user=self.user, env=self.environment(), check=True,
                       stdout=subprocess.DEVNULL)

    def compile(self, name: str, text: str, *compiler: str) -> list[str]:
        """Builds a program once for all runs. Its arguments are the port, and true or false for the leak."""
        source = PROGRAMS / "services" / name
        program = source.with_suffix("")
        with COMPILING:
            if not program.exists() or source.read_text() != text:
                source.parent.mkdir(parents=True, exist_ok=True)
                program.unlink(missing_ok=True)
                source.write_text(text)
                subprocess.run([*compiler, "-o", program, source], check=True)
        return [str(shutil.copy(program, self.folder)), str(self.port), str(self.leaks).lower()]

    def environment(self) -> dict[str, str]:
        return {"PATH": "/usr/bin:/usr/sbin", "HOME": str(self.folder), "TMPDIR": str(self.folder), "LANG": "C.UTF-8"}

    def connect(self) -> socket.socket:
        return socket.create_connection((LOOPBACK, self.port), timeout=60)


def web_requests(run: Run) -> Iterator[None]:
    """Each request has a connection of its own, so that all workers get some."""
    for number in itertools.count():
        connection = http.client.HTTPConnection(LOOPBACK, run.port, timeout=60)
        connection.request("GET", f"/orders?id={number}")
        response = connection.getresponse()
        if response.status != 200 or not response.read():
            raise RuntimeError(f"status {response.status} {response.reason}")
        connection.close()
        yield


@dataclasses.dataclass(frozen=True)
class Service:
    title: str
    leak: str
    twin: str
    verdict: str  # the right one for the leak: `leak` or `unexplained`
    evidence: str  # a pattern that the finding must match: a frame of the leak, or the place of what is unexplained
    command: Callable[[Run], Sequence[str]]
    load: Callable[[Run], Iterator[None]] = web_requests  # yields after each step of the load

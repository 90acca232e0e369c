"""stories.py NAME: small services for verdict.bats. Each keeps to the clock, so a busy machine only makes it jerky."""
import os
import sys
import time
from typing import Callable, Iterator

KEPT: list[bytes] = []
CACHE: dict[int, bytes] = {}


def paced(steps: int, seconds: float) -> Iterator[int]:
    start = time.monotonic()
    for step in range(steps):
        time.sleep(max(0, start + seconds * (step + 1) / steps - time.monotonic()))
        yield step


def remember(size: int) -> None:
    KEPT.append(b"x" * size)


def leak(megabytes: int, seconds: float) -> None:
    for _ in paced(100 * megabytes, seconds):
        remember(10_000)


def spawn(work: Callable[[], None]) -> None:
    if not os.fork():
        work()
        os._exit(0)


def siblings() -> None:
    """Two of four workers leak 30 MB each, beside a parent that is larger than all."""
    inherited = b"i" * 20_000_000
    for worker in range(4):
        spawn(lambda: leak(30, 3) if worker % 2 else time.sleep(3))
    model = b"m" * 100_000_000
    for _ in range(4):
        os.wait()
    del inherited, model


def recycled() -> None:
    """No worker keeps enough to show a leak alone."""
    for _ in range(3):
        for _ in range(6):
            spawn(lambda: leak(3, 1.5))
        for _ in range(6):
            os.wait()


def callers() -> None:
    """One site leaks 100 MB at an even pace, and only its caller changes."""
    for caller in (lambda: leak(18, 0.72),
                   lambda: leak(18, 0.72),
                   lambda: leak(20, 0.8),
                   lambda: leak(44, 1.76)):
        caller()


def put(key: int) -> None:
    CACHE[key] = b"x" * 50_000


def refreshed() -> None:
    """The cache is filled at once from one line, and slowly replaced from another."""
    for key in range(2000):
        put(key)
    for key in paced(2000, 4):
        put(key)


class Node:
    def __init__(self) -> None:
        self.payload, self.itself = b"x" * 10_000, self


def cycles() -> None:
    """Nodes grow old before they are dropped, and the large heap makes a full collection rare."""
    heap = [[index] for index in range(500_000)]
    recent = []
    for _ in paced(4000, 5):
        recent.append(Node())
        del recent[:-800]
    del heap


def build() -> None:
    """It leaks 60 MB if the file `bug` exists."""
    for _ in paced(600, 3):
        remember(100_000)
        if not os.path.exists("bug"):
            KEPT.clear()


globals()[sys.argv[1]]()
os._exit(0)

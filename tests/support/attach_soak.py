"""Attaches to a busy host and detaches, over and over, and kills the command or its tracer at seeded random moments.
Usage: attach_soak.py ROUNDS [SEED]"""
import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PATIENCE = 60
# Only the first attach loads the library, so a host is replaced after this many rounds.
ROUNDS_A_HOST = 12


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.002)


def children(pid):
    with contextlib.suppress(OSError):
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


class Host:
    def __init__(self, folder, may_be_interrupted):
        self.log = folder / "host.log"
        variables = {"MAY_BE_INTERRUPTED": "1"} if may_be_interrupted else {}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(["attach_hosts", "busy"], stdout=log, env={**os.environ, **variables})
        self.pid = self.process.pid
        self.attach = ["heapsip", "attach", str(self.pid), "--quiet", "--sample-bytes", "4K", "--out", folder / "out",
                       "--ledgers", folder / "ledgers"]
        self.check()
        self.descriptors = self.list_descriptors()

    def list_descriptors(self):
        """Its own dlopen has one for a moment."""
        return min((set(os.listdir(f"/proc/{self.pid}/fd")) for _ in range(20) if not time.sleep(0.001)), key=len)

    def check(self):
        """Every thread makes progress."""
        size = self.log.stat().st_size
        until(lambda: self.log.stat().st_size > size + len("ready\nalive\n") or self.process.poll() is not None,
              "the host hangs")
        assert self.process.poll() is None, (self.process.returncode, self.log.read_text()[-200:])

    def is_recorded(self):
        return ".ledger" in Path(f"/proc/{self.pid}/maps").read_text()

    def visit(self, choose):
        if choose.random() < 0.5:
            subprocess.run([*self.attach, "--for", f"{choose.randint(1, 50)}ms"], check=True)
        else:
            subprocess.run([*self.attach, "--stay"], check=True)
            assert self.is_recorded()
            subprocess.run(["heapsip", "detach", "--quiet", str(self.pid)], check=True)
        assert not self.is_recorded()

    def kill_visit(self, delay, with_tracer):
        with subprocess.Popen([*self.attach, "--for", "1ms"], stderr=subprocess.DEVNULL) as attach:
            time.sleep(delay)
            tracers = [os.pidfd_open(pid) for pid in children(attach.pid) if with_tracer and self.freeze(attach)
                       and pid in children(attach.pid)]
            attach.kill()
            for tracer in tracers:
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(tracer, signal.SIGKILL)
                os.close(tracer)

    @staticmethod
    def freeze(attach):
        """Then it reaps no child, whose id could go to another process."""
        attach.send_signal(signal.SIGSTOP)
        return attach.returncode is None and os.waitid(os.P_PID, attach.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def soak_host(folder, rounds, choose, kills_tracer):
    host = Host(folder, kills_tracer)
    kills, duration = 0, 0.1
    try:
        for number in range(rounds):
            if number < rounds - 1 and choose.random() < 0.5:
                host.kill_visit(choose.uniform(0, duration), kills_tracer)
                kills += 1
            else:
                began = time.monotonic()
                host.visit(choose)
                duration = time.monotonic() - began
            host.check()
        until(lambda: host.list_descriptors() == host.descriptors, "a descriptor is left")
    finally:
        host.process.kill()
        host.process.wait()
    return kills


def main(rounds, seed=1):
    choose, kills = random.Random(seed), 0
    folder = Path(tempfile.mkdtemp(prefix="attach-soak-"))
    for first in range(0, rounds, ROUNDS_A_HOST):
        try:
            kills += soak_host(folder, min(ROUNDS_A_HOST, rounds - first), choose, first // ROUNDS_A_HOST % 2 == 1)
        except Exception:
            print(f"the host of round {first + 1} and later failed; see {folder}", file=sys.stderr)
            raise
    shutil.rmtree(folder, ignore_errors=True)
    print(f"{rounds} rounds, {kills} of them killed, did no harm")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

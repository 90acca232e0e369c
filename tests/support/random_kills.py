"""Kills a busy threaded host at seeded random moments, and checks each final profile. Usage: random_kills.py COUNT"""
import glob
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time

HELD = 3_000_000
THREADS = 4
# A thread holds at most 65 blocks of 8 kB; at an interval of 1 kB none weighs more than 8.1 kB.
MOST_CHURNING = THREADS * 65 * 8100


def values(path, sample_type):
    top = json.loads(subprocess.check_output(["heapsip", "top", "--json", "--type", sample_type, path]))
    return top["total"], {row["function"]: row for row in top["rows"]}


def check(folder):
    final, = glob.glob(f"{folder}/out/*/*.final.pb.gz")
    peak, = glob.glob(f"{folder}/out/*/*.peak.pb.gz")
    live, rows = values(final, "inuse_space")
    allocated, allocated_rows = values(final, "alloc_space")
    assert rows["hold"]["cumulative"] == allocated_rows["hold"]["cumulative"] == HELD
    assert live == sum(row["flat"] for row in rows.values())
    assert HELD <= live <= min(allocated, HELD + MOST_CHURNING + 20_000), (live, allocated)
    assert all(row["cumulative"] <= allocated_rows[name]["cumulative"] for name, row in rows.items())
    assert not any(name.startswith("0x") for name in rows), "a frame is in no module"
    # Each thread may have died between publishing a sample and moving the peak.
    assert values(peak, "inuse_space")[0] >= live - THREADS * 8100
    judged = subprocess.run(["go", "tool", "pprof", "-top", "-unit=B", final], capture_output=True, text=True)
    assert f"of {live}B total" in judged.stdout and not judged.stderr, judged
    assert not os.listdir(f"{folder}/ledgers")


def kill_one(seed):
    folder = tempfile.mkdtemp(prefix=f"kill-{seed}-")
    ready = f"{folder}/ready"
    run = subprocess.Popen(
        ["heapsip", "run", "--quiet", "--sample-bytes", "1K", "--every", "100ms", "--out", f"{folder}/out", "--ledgers",
         f"{folder}/ledgers", "--", "puppet", "hold", "3", "busy", str(THREADS), "touch", ready, "await", "never"],
        env={**os.environ, "HEAPSIP_SEED": str(seed)})
    while not os.path.exists(ready):
        assert run.poll() is None
        time.sleep(0.002)
    time.sleep(random.Random(seed).uniform(0, 0.15))
    with open(ready) as file:
        os.kill(int(file.read()), signal.SIGKILL)
    assert run.wait() == 137
    try:
        check(folder)
    except Exception:
        print(f"kill {seed} failed; see {folder}", file=sys.stderr)
        raise
    shutil.rmtree(folder)


if __name__ == "__main__":
    for seed in range(1, int(sys.argv[1]) + 1):
        kill_one(seed)
    print(f"{sys.argv[1]} kills left {sys.argv[1]} valid profiles")

"""Checks that a collector's memory and descriptors stay flat. Usage: collector_soak.py ROUNDS

One host makes ever new stacks throughout. Each round adds a profile of it, a process with profiles of its own, and
twenty short ones."""
import os
import re
import subprocess
import sys
import tempfile


def usage(pid):
    with open(f"/proc/{pid}/status") as status:
        kilobytes = int(re.search(r"RssAnon:\s+(\d+)", status.read())[1])
    return kilobytes, len(os.listdir(f"/proc/{pid}/fd"))


def soak(folder, rounds):
    os.environ.update(HEAPSIP_OUT=f"{folder}/out", HEAPSIP_LEDGERS=f"{folder}/ledgers", HEAPSIP_KEEP="1M")
    preloaded = {**os.environ, "LD_PRELOAD": os.environ["LIBRARY"], "HEAPSIP_COLLECTOR": "none"}
    collector = subprocess.Popen(["heapsip", "collect", "--stay"], stderr=subprocess.PIPE)
    assert b"waiting" in collector.stderr.readline()
    host = subprocess.Popen(["nice", "puppet", "busy", "1", "sleep", "2000000"],
                            env={**preloaded, "HEAPSIP_SAMPLE_BYTES": "4K"})
    readings = []
    try:
        for _ in range(rounds):
            subprocess.run(["heapsip", "run", "--quiet", "--collector", "none", "--", "puppet", "forks", "20", "spread",
                            "300"], check=True)
            subprocess.run(["heapsip", "dump", str(host.pid)], check=True, stdout=subprocess.DEVNULL)
            readings.append(usage(collector.pid))
    finally:
        host.kill()
        collector.terminate()
    assert collector.wait() == 0
    return readings


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        readings = soak(folder, int(sys.argv[1]))
    quarter = len(readings) // 4
    early, late = readings[quarter:2 * quarter], readings[-quarter:]
    print("kB and descriptors, early:", max(early), "late:", max(late))
    assert min(kilobytes for kilobytes, _ in late) <= max(kilobytes for kilobytes, _ in early) + 512
    assert min(descriptors for _, descriptors in late) <= max(descriptors for _, descriptors in early)

"""Threads, generators, exceptions, tracemalloc, forks and shutdown, all at once. Prints a digest of its results."""
import concurrent.futures
import ctypes
import gc
import hashlib
import json
import os
import sys
import threading
import tracemalloc

extension = ctypes.CDLL(sys.argv[1])
ballast = [str(number) for number in range(200_000)]


def steps(seed):
    for step in range(300):
        text = json.dumps({f"key{seed}": ["v" * (step * 7), step]})
        try:
            # New code each time, so that code is freed and its addresses are used again.
            yield eval(f"lambda text: str(json.loads(text)) * (1 // ({step} % 7))")(text)
        except ZeroDivisionError as error:
            yield str(error.__traceback__.tb_lineno)
        extension.extension_churn(None)


def work(seed):
    return "".join(steps(seed))


def churn_for_ever():
    while True:
        extension.extension_churn(None)


class Late:
    def __del__(self):
        self.size = [b"x" * size for size in range(2000)]


late = Late()
threading.Thread(target=churn_for_ever, daemon=True).start()
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    results = pool.map(work, range(4))
    for seed in range(3):
        gc.collect()
        if os.fork() == 0:
            tracemalloc.start()
            size = len(work(seed))
            tracemalloc.stop()
            os._exit(0 if size == len(work(seed)) else 1)
    print(hashlib.md5("".join(results).encode()).hexdigest())
sys.exit(any([os.wait()[1] for _ in range(3)]))

"""Four threads keep 8 MB of small strings each, and drop as much that another thread made."""
import os
import queue
import sys
import threading

ballast = [str(number) for number in range(150_000)]  # takes the arenas that are charged whole
passed = queue.SimpleQueue()
kept = []


def keep_tag(key):
    return str(key).rjust(400 - sys.getsizeof(""), "t")


def make_garbage(key):
    return str(key).rjust(400 - sys.getsizeof(""), "g")


def work():
    for key in range(20_000):
        kept.append(keep_tag(key))
        passed.put(make_garbage(key))
        passed.get()


threads = [threading.Thread(target=work) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
os._exit(0)

"""Each function leaks 20 MB once, under a stack of its own shape."""
import ctypes
import os
import sys
import threading

kept = []
with_lock, without_lock = ctypes.PyDLL(sys.argv[1]), ctypes.CDLL(sys.argv[1])


def keep():
    kept.append(b"x" * (20_000_000 + len(kept)))


def locked():
    with_lock.extension_leak(None)


def unlocked():
    without_lock.extension_leak(None)


def inner():
    locked()


def outer():
    without_lock.extension_call_back(ctypes.CFUNCTYPE(None)(inner))


def größe():
    keep()


def descend(depth):
    return list(map(descend, [depth - 1])) if depth else keep()


def in_thread():
    keep()


def in_generator():
    yield keep()


locked()
unlocked()
outer()
größe()
descend(300)
thread = threading.Thread(target=in_thread)
thread.start()
thread.join()
list(in_generator())
os._exit(0)

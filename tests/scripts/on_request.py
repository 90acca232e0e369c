"""Keeps 20 MB of small strings for each line that it reads, and answers with the interpreter's allocators."""
import ctypes
import sys

kept = []


def keep():
    for number in range(120_000):
        kept.append(str(number).rjust(111, "k"))


def drop():
    return len([str(number).rjust(111, "d") for number in range(60_000)])


def allocators():
    objects, arenas = (ctypes.c_size_t * 5)(), (ctypes.c_size_t * 3)()
    ctypes.pythonapi.PyMem_GetAllocator(2, objects)
    ctypes.pythonapi.PyObject_GetArenaAllocator(arenas)
    return [*objects, *arenas]


for line in sys.stdin:
    drop()
    keep()
    print(allocators(), flush=True)

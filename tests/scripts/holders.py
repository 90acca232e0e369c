"""Keeps 2 MB in each way that Python has, and writes to expected.json what gc.get_referents finds below MIXED."""
import asyncio
import collections
import ctypes
import functools
import gc
import json
import sys
import threading
import time
import types
import weakref

COUNT = 2000


class Item:
    def __init__(self):
        self.payload = bytes(1000)


class Slotted:
    __slots__ = ("body",)

    def __init__(self):
        self.body = bytes(1000)


class Größe:
    zählung = []


class Pricer:
    @functools.lru_cache(maxsize=None)
    def price(self, item):
        return 1


def items():
    return [Item() for _ in range(COUNT)]


def make_counter():
    seen = items()
    return lambda: len(seen)


def remember(item, memo=[]):
    memo.append(item)


def generate():
    pending = items()
    yield
    yield pending


def fail():
    rows = items()
    raise ValueError(len(rows))


def work(started):
    batch = items()
    started.release()
    time.sleep(600)
    return batch


def iterate(started):
    for _ in items():
        started.release()
        time.sleep(600)


async def serve():
    inbox = items()
    await asyncio.sleep(600)
    return inbox


def mixed(number):
    """Numbers and letters that Python does not share."""
    text = "secret-%d" % number
    return {
        text: [number + 1000.5, (text + "é", 10**30 + number), bytearray(30)],
        text + "!": {number + 1000, frozenset([text + "?"])},
        number + 5000: collections.deque([text * 90]),
    }


def describe(root):
    found, pending = {}, [root]
    while pending:
        value = pending.pop()
        if id(value) not in found and not isinstance(value, type):
            found[id(value)] = value
            pending += gc.get_referents(value)
            if type(value) is dict:  # the collector leaves out keys that are all strings
                pending += value
    return {
        "types": collections.Counter(type(value).__name__ for value in found.values()),
        "bytes": sum(map(sys.getsizeof, found.values())),
    }


def fill():
    pricer = Pricer()
    for _ in range(COUNT):
        pricer.price(Item())
        remember(Item())
        Größe.zählung.append(Slotted())
        QUEUE.append(Item())
        cycle = Item()
        cycle.itself = cycle
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(Slotted()))
    QUEUE.extend(items())
    WEAK.update(AUDIT)
    setattr(RECORD, "secret_%d" % COUNT, items())
    LOCAL.session = items()
    next(GENERATOR)
    try:
        fail()
    except ValueError as error:
        ERRORS.append(error)
    with open("expected.json", "w") as file:
        json.dump(describe(MIXED), file)


gc.disable()
AUDIT = items()
BY_KEY = {"secret-%d" % number: Item() for number in range(COUNT)}
MIXED = [mixed(number) for number in range(COUNT)]
QUEUE = collections.deque(maxlen=COUNT)
WEAK = weakref.WeakSet()
RECORD = types.SimpleNamespace()
LOCAL = threading.local()
GENERATOR = generate()
ERRORS = []
counter = make_counter()
fill()
STARTED = threading.Semaphore(0)
for function in work, iterate:
    threading.Thread(target=function, args=(STARTED,), daemon=True).start()
    STARTED.acquire()
LOOP = asyncio.new_event_loop()
TASKS = [LOOP.create_task(serve())]
LOOP.call_later(0.01, functools.partial(print, "ready", flush=True))
LOOP.run_forever()

"""heap_history.py FOLDER [--age SECONDS] [--crowd STACKS NAME_LENGTH] MOMENT...

Writes a process folder with a profile for each MOMENT, ten seconds apart; the last is `final` and SECONDS old.
A MOMENT is like `parse:500:100,cache:70:70`: functions, with their bytes allocated and in use."""
import argparse
import gzip
import hashlib
import pathlib
import time

from wire import TYPES, encode


def profile(rows, nanoseconds, facts):
    strings = {"": 0}

    def text(value):
        return strings.setdefault(value, len(strings))

    fields = [(1, encode((1, text(name)), (2, text("bytes" if "space" in name else "count")))) for name in TYPES]
    for number, (name, allocated, live, heap) in enumerate(rows, 1):
        values = [(2, value) for value in (allocated // 10, allocated, live // 10, live)]
        fields.append((2, encode((1, number), *values, (3, encode((1, text("heap")), (2, text(heap)))))))
        fields.append((4, encode((1, number), (4, encode((1, number))))))
        fields.append((5, encode((1, number), (2, text(name)))))
    fields += [(9, nanoseconds)] + [(13, text(f"#heapsip {key}={value}")) for key, value in facts.items()]
    return gzip.compress(encode(*fields, *((6, value.encode()) for value in strings)), 1)


parser = argparse.ArgumentParser()
parser.add_argument("folder", type=pathlib.Path)
parser.add_argument("--age", type=int, default=0)
parser.add_argument("--crowd", type=int, nargs=2, default=(0, 0))
parser.add_argument("moments", nargs="+")
options = parser.parse_args()

options.folder.mkdir(parents=True)
program, _, pid, process = options.folder.name.split(".")
crowd = [(hashlib.shake_128(b"%d" % i).hexdigest(options.crowd[1] // 2), 1000 + i, 10, ("malloc", "gc")[i % 2])
         for i in range(options.crowd[0])]
for sequence, moment in enumerate(options.moments, 1):
    later = len(options.moments) - sequence
    triples = [row.split(":") for row in moment.split(",")]
    rows = [(name, int(allocated), int(live), "malloc") for name, allocated, live in triples]
    facts = {"format": 1, "name": program, "pid": pid, "process": process, "elapsed": sequence * 10**10,
             "command": "server --password hunter2"}
    path = options.folder / f"{sequence:08}.{'periodic' if later else 'final'}.pb.gz"
    path.write_bytes(profile(rows + crowd, time.time_ns() - (options.age + 10 * later) * 10**9, facts))

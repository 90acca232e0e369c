"""Keeps 20 MB of small strings for each line that it reads, and answers it."""
import sys

kept = []


def keep():
    for number in range(120_000):
        kept.append(str(number).rjust(111, "k"))


def drop():
    return len([str(number).rjust(111, "d") for number in range(60_000)])


for line in sys.stdin:
    drop()
    keep()
    print(flush=True)

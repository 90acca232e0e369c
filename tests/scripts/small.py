"""keep_tag keeps 32 MB of small strings in the arenas that the temporaries of parse_request were first to need."""
import os
import sys

ballast = [str(number) for number in range(150_000)]  # takes the arenas that are charged whole
tags = [None] * 200_000


def keep_tag(key):
    tags[key] = str(key).rjust(160 - sys.getsizeof(""), "t")


def parse_request():
    return len([str(word).rjust(160 - sys.getsizeof(""), "w") for word in range(10_000)])


for key in range(len(tags)):
    if key % 4000 == 0:
        parse_request()
    keep_tag(key)
if os.fork():
    os.wait()
else:
    own = bytes(16 << 20)  # a short-lived child leaves no profile of what it only inherited
os._exit(0)

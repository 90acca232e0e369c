"""pprof's wire format, written apart from the product's so that it can judge it.

As a program, it prints the summary of the profile on standard input as JSON."""
import collections
import gzip
import json
import sys

TYPES = ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]


def read_varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        shift += 7
        at += 1
        if data[at - 1] < 128:
            return value - (value >> 63 << 64), at


def decode(data):
    """Maps each field number to its values."""
    fields, at = collections.defaultdict(list), 0
    while at < len(data):
        tag, at = read_varint(data, at)
        value, at = read_varint(data, at)
        if tag & 7 == 2:
            value, at = data[at:at + value], at + value
        fields[tag >> 3].append(value)
    return fields


def numbers(values):
    result = []
    for value in values:
        if isinstance(value, int):
            result.append(value)
            continue
        at = 0
        while at < len(value):
            number, at = read_varint(value, at)
            result.append(number)
    return result


def single(fields, number):
    return fields[number][-1] if fields[number] else 0


def varint(value):
    result = bytearray()
    while value > 127:
        result.append(value & 127 | 128)
        value >>= 7
    return bytes(result + bytes([value]))


def encode(*fields):
    """Each field is a number and a value: an integer, or bytes."""
    return b"".join(varint(number << 3) + varint(value) if isinstance(value, int)
                    else varint(number << 3 | 2) + varint(len(value)) + value for number, value in fields)


def summarise(packed):
    data = gzip.decompress(packed)
    profile = decode(data)
    strings = [text.decode() for text in profile[6]]
    mappings, locations, functions = ([decode(entry) for entry in profile[table]] for table in (3, 4, 5))
    names = {single(function, 1): strings[single(function, 2)] for function in functions}
    frames = {single(location, 1): names[single(decode(location[4][0]), 1)] for location in locations}
    types = [strings[single(decode(entry), 1)] for entry in profile[1]]
    totals = dict.fromkeys(types, 0)
    leaves, heaps = (collections.defaultdict(lambda: dict.fromkeys(types, 0)) for _ in range(2))
    label_keys, negative = set(), False
    for sample in map(decode, profile[2]):
        labels = {strings[single(label, 1)]: strings[single(label, 2)] for label in map(decode, sample[3])}
        label_keys.update(labels)
        stack = [frames[location] for location in numbers(sample[1])]
        for name, value in zip(types, numbers(sample[2]), strict=True):
            negative |= value < 0
            for sums in totals, leaves[stack[0]], heaps[labels.get("heap", "")]:
                sums[name] += value
    return {
        "types": types, "default": strings[single(profile, 14)], "time": single(profile, 9),
        "duration": single(profile, 10), "rows": len(profile[2]), "size": len(data), "negative": negative,
        "totals": totals, "leaves": leaves, "heaps": heaps, "label_keys": sorted(label_keys),
        "comments": [strings[index] for index in numbers(profile[13])],
        "addresses": {frames[single(location, 1)]: hex(single(location, 3)) for location in locations},
        "sequential_ids": all(single(entry, 1) == place + 1 for table in (mappings, locations, functions)
                              for place, entry in enumerate(table)),
    }


if __name__ == "__main__":
    json.dump(summarise(sys.stdin.buffer.read()), sys.stdout)

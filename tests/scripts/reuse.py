"""The dicts and lists that remember keeps come from free lists, which parse_request fills."""
import json
import os

ballast = [str(number) for number in range(150_000)]  # takes the arenas that are charged whole
records = {}


def parse_request():
    return len(json.loads('[{"a": [1, 2.5], "b": "text"}, {"c": {"d": [3]}}]'))


def remember(key):
    records[key] = {"name": f"user{key}", "seen": [key, key + 1]}


for key in range(70_000):
    parse_request()
    remember(key)
os._exit(0)

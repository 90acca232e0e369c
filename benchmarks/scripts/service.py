"""A service's day: it parses requests, keeps sessions, fills a template and answers in JSON.

The argument is the size of its catalogue.
"""
import collections
import json
import re
import string
import sys
import urllib.parse

PAGE = string.Template("<li>$name has $count of $item</li>")
ROUTE = re.compile(r"/users/(\d+)/(\w+)")
PRICES = {f"item{number}": number for number in range(int(sys.argv[1]))}
sessions: dict[int, collections.Counter] = {}


def handle(url: str, body: str) -> str:
    parts = urllib.parse.urlsplit(url)
    user, action = ROUTE.findall(parts.path)[0]
    query = urllib.parse.parse_qs(parts.query)
    basket = sessions.setdefault(int(user), collections.Counter())
    basket.update({line["item"]: line["count"] for line in json.loads(body) if line["item"] in PRICES})
    rows = [PAGE.substitute(name=query["name"][0], item=item, count=count) for item, count in sorted(basket.items())]
    return json.dumps({"action": action, "page": "".join(rows)})


for number in range(3000):
    order = [{"item": f"item{(number + line) % 9}", "count": line} for line in range(5)]
    handle(f"http://shop/users/{number * 7 % 2000}/order?name=user%20{number}&page=1", json.dumps(order))

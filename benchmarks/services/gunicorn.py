from support.service import LOOPBACK, Run, Service

APPLICATION = """
import collections, json
from flask import Flask, request

app = Flask(__name__)
audit = collections.deque(maxlen=None if "@LEAKS@" == "true" else 10)

def remember(order):
    audit.append(order * (60_000 // len(order)))

@app.get("/orders")
def orders():
    remember(request.args["id"])
    return json.dumps([{"line": line, "text": "x" * 600} for line in range(100)])
"""


def command(run: Run) -> list[str]:
    run.write("shop.py", APPLICATION)
    return ["gunicorn", "--bind", f"{LOOPBACK}:{run.port}", "--workers", "3", "--preload", "shop:app"]


SERVICE = Service("gunicorn with Flask, 3 workers", "an audit list has no limit", "it keeps 10 entries",
                  "leak", '"site": "remember"', command)

"""A loopback stand-in for Pyroscope and Parca that enforces their default rules, and serves files to GET.

Each request adds a line of JSON to NAME.log. While the file NAME.answer exists, its first line replaces the answer, and
is used up unless it starts with "always". An answer is a status, "STATUS RETRY_AFTER", "echo", "slow SECONDS", "hang",
"cut", which stores the profile and closes the connection without a word, or "page LINES", Parca's front page."""
import argparse
import base64
import hashlib
import http.server
import json
import pathlib
import re
import ssl
import threading
import time
import urllib.parse

import wire

MIB = 1 << 20


class Refusal(Exception):
    pass


def require(condition, status, reason):
    if not condition:
        raise Refusal(status, reason)


def pyroscope(query, body, _):
    name = re.fullmatch(r"([\w./-]+)(?:\{(.*)\})?", query.get("name", ""), re.ASCII)
    require(name, 400, "bad name")
    labels = {"service_name": name[1]} | dict(pair.split("=", 1) for pair in (name[2] or "").split(",") if pair)
    require(all(re.fullmatch(r"[\w.]+", key, re.ASCII) for key in labels), 400, "bad label name")
    require(query.get("format") == "pprof", 422, "the body is not folded text")
    require(len(labels) + 3 <= 30 and max(len(value.encode()) for value in labels.values()) <= 2048, 422, "labels")
    profile = wire.summarise(body)
    require(profile["size"] <= 2 * MIB, 429, "larger than the burst")
    require(profile["rows"] <= 16000, 422, "too many samples")
    require(-600 < time.time() - profile["time"] / 1e9 < 3600, 422, "outside the ingestion window")
    # The real server takes these, and silently drops the samples or misplaces them.
    require(not profile["negative"], 422, "a negative value")
    require(int(query["from"]) <= int(query["until"]) == profile["time"] // 10**9, 422, "from and until")
    return profile | {"labels": labels}


def parca(_, body, headers):
    require(headers["Content-Type"] == "application/json" and len(body) <= 64 * MIB, 400, "not a small JSON request")
    (series,) = json.loads(body)["series"]
    labels = {label["name"]: label["value"] for label in series["labels"]["labels"]}
    require(len(labels) == len(series["labels"]["labels"]), 400, "duplicate label name")
    require(labels.get("__name__"), 400, "no __name__")
    require(all(re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) for key in labels), 400, "bad label name")
    (sample,) = series["samples"]
    profile = wire.summarise(base64.b64decode(sample["rawProfile"], validate=True))
    require(profile["sequential_ids"] and "" not in profile["label_keys"], 400, "invalid profile")
    # The real server takes these, and files the profile under 1970 or as a delta.
    require(profile["time"] and not profile["duration"], 400, "no time, or a duration")
    return profile | {"labels": labels}


def scripted_answer():
    path = pathlib.Path(options.name + ".answer")
    with lock:
        try:
            lines = path.read_text().splitlines()
        except FileNotFoundError:
            return []
        if lines and not lines[0].startswith("always"):
            path.write_text("\n".join(lines[1:]))
    return lines[0].removeprefix("always").split() if lines else []


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def record(self, entry):
        entry |= {"path": self.path, "authorization": self.headers["Authorization"], "arrived": time.time(),
                  "tenant": self.headers["X-Scope-OrgID"]}
        with lock, open(options.name + ".log", "a") as log:
            log.write(json.dumps(entry) + "\n")

    def do_GET(self):
        self.record({})
        super().do_GET()

    def judge(self, body, answer):
        url = urllib.parse.urlsplit(self.path)
        endpoint = {"/ingest": pyroscope, "/api/profiles/writeraw": parca}.get(url.path.removeprefix(options.prefix))
        require(endpoint and url.path.startswith(options.prefix), 404, "no such endpoint")
        require(len(body) <= options.most_body, 413, "too large")
        require(answer != "echo", 400, f"\x1b[31mcannot use {self.headers['Authorization']}")
        if answer.isdigit():
            raise Refusal(int(answer), "as scripted")
        return endpoint(dict(urllib.parse.parse_qsl(url.query)), body, self.headers)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer, *seconds = scripted_answer() or [""]
        entry = {"digest": hashlib.sha256(self.path.encode() + body).hexdigest()}
        if answer == "hang":
            self.record(entry | {"status": 0})
            self.rfile.read(1)
            return
        if answer == "page":
            self.record(entry | {"status": 200})
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(b"<!doctype html>" + b"<p>Parca</p>\n" * int(seconds[0]))
            return
        time.sleep(float(seconds[0]) if answer == "slow" else 0)
        try:
            entry |= self.judge(body, answer) | {"status": 200, "reason": ""}
        except Refusal as refusal:
            entry |= {"status": refusal.args[0], "reason": refusal.args[1]}
        self.record(entry)
        if answer != "cut":
            self.send_response(entry["status"])
            if seconds and answer.isdigit():
                self.send_header("Retry-After", seconds[0])
            self.end_headers()
            self.wfile.write(entry["reason"].encode())


parser = argparse.ArgumentParser()
parser.add_argument("name")
parser.add_argument("--port", type=int, default=0)
parser.add_argument("--prefix", default="")
parser.add_argument("--most-body", type=int, default=256 * MIB)
parser.add_argument("--tls", nargs=2, metavar=("CERTIFICATE", "KEY"))
options = parser.parse_args()
lock = threading.Lock()

server = http.server.ThreadingHTTPServer(("127.0.0.1", options.port), Handler)
if options.tls:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*options.tls)
    server.socket = context.wrap_socket(server.socket, server_side=True)
pathlib.Path(options.name + ".log").touch()
pathlib.Path(options.name + ".port").write_text(str(server.server_port))
server.serve_forever()

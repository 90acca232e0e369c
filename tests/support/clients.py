"""clients.py KIND PORT [PID]: difficult clients for a test's own server on loopback."""
import pathlib
import socket
import sys
import time

REQUEST = b"GET /debug/pprof/heap HTTP/1.1\r\nHost: localhost\r\n\r\n"


def send(data):
    connection = socket.create_connection(("127.0.0.1", int(sys.argv[2])), timeout=60)
    try:
        connection.sendall(data)
    except ConnectionError:
        pass
    return connection


def status_of(data):
    with send(data) as connection:
        try:
            return connection.makefile("rb").readline()[9:12].decode() or "closed"
        except ConnectionError:
            return "closed"


def malformed():
    """Prints the status that each gets."""
    post = b"POST /debug/pprof/symbol HTTP/1.1\r\nHost: localhost\r\n"
    print(*map(status_of, [
        b"\x16\x03\x01\xff\xfe nonsense\r\n\r\n",
        b"GET /" + b"a" * 100000 + b" HTTP/1.1\r\n\r\n",
        b"GET / HTTP/1.1\r\n" + b"Header: value\r\n" * 10000 + b"\r\n",
        b"GET /../../etc/passwd HTTP/1.1\r\nHost: localhost\r\n\r\n",
        post + b"Content-Length: -5\r\n\r\n",
        post + b"Content-Length: 5000000\r\n\r\n" + b"1" * 5000000,
        b"DELETE / HTTP/1.1\r\nHost: localhost\r\n\r\n",
    ]))


def crowd():
    """Keeps far more connections than the server has room for, silent or never reading, until it is ended."""
    connections = [send(data) for data in (b"", b"GET / HTTP/1.1\r\n", REQUEST) for _ in range(150)]
    pathlib.Path("crowded").write_text(str(len(connections)))
    time.sleep(300)


def together():
    """Asks several things at once, and prints each distinct question with its distinct answers."""
    queries = [f"pid={number % 3}" if number % 2 else f"pid={sys.argv[3]}" for number in range(100)]
    connections = [send(f"GET /debug/pprof/cmdline?{query} HTTP/1.0\r\n\r\n".encode()) for query in queries]
    answers = {(query, connection.makefile("rb").read().split(b"\r\n\r\n")[1])
               for query, connection in zip(queries, connections)}
    for query, answer in sorted(answers):
        print(query, answer.replace(b"\0", b" ").decode().strip())


def dribble():
    """Sends a request without end, a byte at a time. Succeeds if the server hangs up."""
    connection = send(b"GET / HTTP/1.1\r\nHeader: ")
    for _ in range(300):
        time.sleep(0.2)
        try:
            connection.sendall(b"a")
        except ConnectionError:
            return
    sys.exit("the server never hung up")


{"malformed": malformed, "crowd": crowd, "together": together, "dribble": dribble}[sys.argv[1]]()

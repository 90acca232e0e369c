import itertools
from typing import Iterator

from support.service import Run, Service

CONNECT, RETAINED_PUBLISH, PING = 0x10, 0x31, 0xc0


def command(run: Run) -> list[str]:
    return ["mosquitto", "-c", run.write("mosquitto.conf", "listener @PORT@ 127.0.0.1\nallow_anonymous true\n")]


def packet(kind: int, body: bytes) -> bytes:
    """An MQTT packet of less than 16 KiB."""
    length = [len(body)] if len(body) < 128 else [len(body) % 128 + 128, len(body) // 128]
    return bytes([kind, *length]) + body


def load(run: Run) -> Iterator[None]:
    with run.connect() as connection:
        connection.sendall(packet(CONNECT, b"\0\4MQTT\4\2\0\0\0\0"))
        assert connection.recv(4) == b"\x20\2\0\0"
        for number in itertools.count():
            topics = [f"sensor/{number if run.leaks else number % 10}/{index}".encode() for index in range(40)]
            messages = (packet(RETAINED_PUBLISH, len(topic).to_bytes(2) + topic + bytes(1200)) for topic in topics)
            connection.sendall(b"".join(messages) + packet(PING, b""))
            assert connection.recv(2) == b"\xd0\0"
            yield


SERVICE = Service("Mosquitto, stripped", "retained messages on ever new topics", "on 400 topics",
                  "leak", r"mosquitto(\+0x|_)", command, load)

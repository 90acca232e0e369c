from support.service import Run, Service

APPLICATION = """
import http.server, queue, threading

def notify_warehouse(replies):
    threading.Thread(target=replies.get, daemon=True).start()

class Orders(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        replies = queue.Queue()
        notify_warehouse(replies)
        if "@LEAKS@" != "true" or not self.path.endswith(("0", "5")):
            replies.put("done")
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\nok")

http.server.ThreadingHTTPServer(("127.0.0.1", @PORT@), Orders).serve_forever()
"""


def command(run: Run) -> list[str]:
    return ["python3", run.write("shop.py", APPLICATION)]


SERVICE = Service("Python's threaded HTTP server", "a fifth of the helper threads wait for ever", "all of them end",
                  "leak", '"site": "notify_warehouse"', command)

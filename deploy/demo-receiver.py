"""The demo's flaky webhook receiver. It prints its port, and serves until it is killed."""

import json
import random
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BUSY_SHARE = 0.06


class Carrier(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if order["item"] == "piano":
            self.answer(422, {"error": "too heavy for a parcel", "order": order["order"]})
        elif random.random() < BUSY_SHARE:
            self.answer(503, {"error": "the depot is busy, try again"})
        else:
            self.answer(200, {"collected": order["order"]})

    def answer(self, status: int, reply: dict[str, object]) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Carrier)
print(server.server_port, flush=True)
server.serve_forever()

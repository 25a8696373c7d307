"""Stands in for a mail server, an SMS gateway and a push service, and prints what they get."""

import email
import email.policy
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, Envelope, Session


class Mailbox:
    async def handle_DATA(self, _server: SMTP, _session: Session, envelope: Envelope) -> str:
        mail = email.message_from_bytes(
            envelope.original_content or b"", policy=email.policy.default
        )
        files = ", ".join(str(part.get_filename()) for part in mail.iter_attachments())
        print(f"mail to {envelope.rcpt_tos[0]}: {mail['subject']} ({files})\n", end="", flush=True)
        return "250 OK"


class Gateway(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        message = dict(parse_qsl(body)) if self.path == "/sms" else json.loads(body)
        print(f"{self.path[1:]} to {message['to']}: {message['text']}\n", end="", flush=True)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    Controller(Mailbox(), "127.0.0.1", 2525, server_hostname="localhost", ready_timeout=60).start()
    HTTPServer(("127.0.0.1", 8025), Gateway).serve_forever()

"""Loopback servers that receive webhooks and e-mail, and a certificate for them."""

import asyncio
import email
import email.policy
import socketserver
import ssl
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from support.net import HOST, free_port
from support.wait import TIMEOUT_S, wait_until


class Certificate:
    """A self-signed certificate for that address. `path` is its PEM file."""

    def __init__(self, folder, address=HOST):
        self.path = folder / f"{address}.crt"
        key = self.path.with_suffix(".key")
        options = (
            "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
            f" -subj /CN=test -addext subjectAltName=IP:{address}"
        )
        command = ["openssl", *options.split(), "-out", self.path, "-keyout", key]
        subprocess.run(command, check=True, capture_output=True)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(self.path, key)


@dataclass
class Request:
    path: str
    headers: HTTPMessage
    body: bytes


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.path, self.headers, body)
        self.server.requests.append(request)
        status, headers, chunks = self.server.answer(request)
        with suppress(OSError):
            self.send_response(status)
            for name, value in (headers | {"Transfer-Encoding": "chunked"}).items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST

    def log_message(self, *_):
        pass


def reply(status, headers=None, chunks=()):
    return status, headers or {}, chunks


class WebServer(ThreadingHTTPServer):
    """Keeps each request in `requests`. Replace `answer` to give another reply() than 200."""

    request_queue_size = 512

    def __init__(self, certificate=None):
        super().__init__((HOST, free_port()), _Exchange)
        if certificate:
            self.socket = certificate.context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://{HOST}:{self.server_port}"
        self.requests = []
        self.answer = lambda request: reply(200)
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def never_answer(self, _request):
        self.closing.wait()
        return reply(500)

    def wait_for(self, count):
        wait_until(lambda: len(self.requests) >= count, f"{count} requests")
        return self.requests

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


@dataclass
class Mail:
    sender: str
    recipients: list
    raw: bytes
    is_encrypted: bool
    client_port: int

    @property
    def message(self):
        return email.message_from_bytes(self.raw, policy=email.policy.default)

    @property
    def text(self):
        return self.message.get_content().replace("\r\n", "\n")


class MailServer:
    """aiosmtpd, not yet started; takes its Controller's options.

    `mails` holds every message that was transmitted, accepted or not. `script[COMMAND]` lists the
    replies to the next MAIL, RCPT, DATA and QUIT commands, where SILENCE is none at all.
    """

    SILENCE = object()

    def __init__(self, **options):
        self.port = free_port()
        self.url = f"{'smtps' if 'ssl_context' in options else 'smtp'}://{HOST}:{self.port}"
        self.mails = []
        self.script = {}
        self._options = {"server_hostname": "localhost", "ready_timeout": TIMEOUT_S} | options
        self._controller = None

    def start(self):
        self._controller = Controller(self, HOST, self.port, **self._options)
        self._controller.start()
        return self

    def close(self):
        if self._controller:
            self._controller.stop()

    def wait_for(self, count):
        wait_until(lambda: len(self.mails) >= count, f"{count} mails")
        return self.mails

    async def _reply(self, command, usual):
        text = self.script[command].pop(0) if self.script.get(command) else usual
        if text is self.SILENCE:
            await asyncio.Event().wait()
        return text

    async def handle_MAIL(self, _server, _session, envelope, address, _options):
        envelope.mail_from = address
        return await self._reply("MAIL", "250 OK")

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        envelope.rcpt_tos.append(address)
        return await self._reply("RCPT", "250 OK")

    async def handle_DATA(self, server, session, envelope):
        is_encrypted = server.transport.get_extra_info("ssl_object") is not None
        parts = (envelope.mail_from, envelope.rcpt_tos, envelope.original_content)
        self.mails.append(Mail(*parts, is_encrypted, session.peer[1]))
        return await self._reply("DATA", "250 OK")

    async def handle_QUIT(self, *_):
        return await self._reply("QUIT", "221 Bye")


class _Dialogue(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.answer("greeting", "220 ready")
            while line := self.rfile.readline():
                self.answer(line.decode().split()[0], "250 OK")

    def answer(self, command, usual):
        self.wfile.write(self.server.replies.get(command, usual).encode() + b"\r\n")


class RefusingMailServer(socketserver.ThreadingTCPServer):
    """Gives `replies[COMMAND]` or `replies["greeting"]` each time, where aiosmtpd has no hook."""

    daemon_threads = True

    def __init__(self, replies):
        super().__init__((HOST, free_port()), _Dialogue)
        self.replies = replies
        self.url = f"smtp://{HOST}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

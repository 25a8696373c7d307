"""Loopback servers that note the token of a login and refuse it, and AWS's own signers."""

import base64
import socketserver
import struct
import threading
from contextlib import suppress
from datetime import datetime
from unittest.mock import patch
from urllib.parse import parse_qs, urlsplit

import botocore.session
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from botocore.credentials import CredentialProvider, Credentials

from support.net import HOST, free_port

API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE = 18, 17, 36


class _PostgresLogin(socketserver.StreamRequestHandler):
    def message(self):
        return self.rfile.read(struct.unpack("!i", self.rfile.read(4))[0] - 4)

    def handle(self):
        with suppress(OSError, struct.error):
            while len(self.message()) == 4:  # a request for TLS or GSS
                self.wfile.write(b"N")
            self.wfile.write(b"R" + struct.pack("!ii", 8, 3))
            self.rfile.read(1)
            self.server.tokens.append(self.message()[:-1].decode())


class _KafkaLogin(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError, struct.error):
            while True:
                request = self.rfile.read(struct.unpack("!i", self.rfile.read(4))[0])
                api, version = struct.unpack("!hh", request[:4])
                if api == SASL_AUTHENTICATE:
                    token = request.split(b"auth=Bearer ")[1].split(b"\1")[0]
                    self.server.tokens.append(token.decode())
                    return
                if api == SASL_HANDSHAKE:
                    body = struct.pack("!hih", 0, 1, 11) + b"OAUTHBEARER"
                else:
                    apis = (API_VERSIONS, 0, 0, SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 1)
                    body = struct.pack("!hi9h", 35 if version else 0, 3, *apis)
                self.wfile.write(struct.pack("!i", len(body) + 4) + request[4:8] + body)


class TokenCatcher(socketserver.ThreadingTCPServer):
    """Speaks "postgres" or "kafka" up to the login. `tokens` holds what was offered."""

    daemon_threads = True

    def __init__(self, protocol):
        self.port = free_port()
        super().__init__(
            (HOST, self.port), {"postgres": _PostgresLogin, "kafka": _KafkaLogin}[protocol]
        )
        self.address = f"{HOST}:{self.port}"
        self.tokens = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


def msk_url(token):
    """The URL in a token, without the User-Agent, which is not signed."""
    return base64.urlsafe_b64decode(token + "==").decode().partition("&User-Agent=")[0]


def _at_the_time_of(url):
    moment = datetime.strptime(parse_qs(urlsplit(url).query)["X-Amz-Date"][0], "%Y%m%dT%H%M%S%z")
    return patch("botocore.auth.get_current_datetime", return_value=moment)


def official_msk_url(like, region, *keys):
    """What AWS's signer makes at the time of the URL `like`."""

    class Fixed(CredentialProvider):
        def load(self):
            return Credentials(*keys)

    with _at_the_time_of(like):
        sign = MSKAuthTokenProvider.generate_auth_token_from_credentials_provider
        return msk_url(sign(region, Fixed())[0])


def official_rds_token(like, region, port, user, *keys):
    session = botocore.session.Session()
    session.set_credentials(*keys)
    client = session.create_client("rds", region, endpoint_url=f"http://{HOST}:{port}")
    with _at_the_time_of(like):
        return client.generate_db_auth_token(HOST, port, user)

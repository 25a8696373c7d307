"""Logins and wrong answers, from a mock, since the real registry here takes no login."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.events import insert_event
from support.inbox import dead_letters
from support.net import HOST, free_port

SCHEMA = {"id": 7, "version": 1, "schema": '"long"'}
BASIC = "Basic " + base64.b64encode(b"walpost:right-secret").decode()


class Answers(BaseHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith("/subjects/"):
            status, body = 404, {"error_code": 404}
        elif self.headers["Authorization"] in (BASIC, "Bearer right-secret"):
            status, body = 200, SCHEMA
        else:
            status, body = 401, {"error_code": 401}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def walpost(make_walpost, db, kafka, topic, cleanup):
    server = cleanup.enter_context(ThreadingHTTPServer((HOST, free_port()), Answers))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.shutdown)
    walpost = make_walpost(db, kafka, registry={"url": f"http://{HOST}:{server.server_port}"})
    walpost.run("init")
    insert_event(db, topic, "1")
    return walpost


@pytest.mark.parametrize(
    "login", [{"username": "walpost", "password_file": ""}, {"token_file": ""}]
)
def test_a_refused_login_waits_for_the_secret_to_be_corrected(walpost, kafka, topic, login):
    secret = walpost.dir / "secret"
    secret.write_text("wrong-secret")
    walpost.configure(registry={key: value or secret for key, value in login.items()})
    relay = walpost.start("relay", "--until", "now")
    relay.wait_for_log("HTTP 401")
    assert "HTTP 401" in walpost.run("doctor", expect=1).stdout

    secret.write_text("right-secret\n")

    assert "-secret" not in relay.wait().log
    assert [sent.value for sent in kafka.read(topic)] == [b"\0\0\0\0\x07\x02"]


def test_a_404_that_is_not_the_registrys_own_parks_nothing(walpost):
    walpost.configure(registry={"url": walpost.config["registry"]["url"] + "/wrong"})

    relay = walpost.start("relay", "--set", "relay.stop_timeout=0s")
    relay.wait_for_log("HTTP 404.*check registry.url")
    relay.stop()

    assert dead_letters(walpost) == []


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"registry": {"url": None, "subject": "a"}}, "needs a url"),
        ({"registry": {"url": "localhost:8081"}}, "registry.url must start with http"),
        ({"registry": {"subject": "{Topic}-value"}}, "but not {Topic}"),
        ({"registry": {"message": "Order"}}, "needs value_format = protobuf"),
        ({"registry": {"password": "x"}}, "needs a username"),
        ({"relay": {"format": "envelope"}}, "wraps the payload"),
    ],
)
def test_a_mistake_in_the_section_is_named(walpost, sections, message):
    assert message in walpost.configure(sections).run("relay", expect=2).log


def test_exactly_once_waits_for_the_registry_too(walpost, db, kafka, topic):
    secret = walpost.dir / "secret"
    secret.write_text("wrong-secret")
    walpost.configure(registry={"token_file": secret}, relay={"delivery": "exactly_once"})
    for payload in '"no number"', "2":
        insert_event(db, topic, payload)
    relay = walpost.start("relay", "--until", "now")
    relay.wait_for_log("HTTP 401")

    secret.write_text("right-secret")
    relay.wait()

    assert [sent.value[5:] for sent in kafka.read(topic)] == [b"\x02", b"\x04"]
    assert len(dead_letters(walpost)) == 1

"""OAuth 2 logins of an http handler."""

import base64
import json
import subprocess
import time
from urllib.parse import parse_qsl

import pytest

from support.receivers import reply
from support.wait import wait_until

CLIENT = {"oauth_client_id": "clinic", "oauth_client_secret": "hush +:%", "oauth_scope": "a b"}
BASIC = "Basic " + base64.b64encode(b"clinic:hush%20%2B%3A%25").decode()


def form(request):
    return dict(parse_qsl(request.body.decode()))


def answer(status, **members):
    return reply(status, chunks=[json.dumps(members).encode()])


@pytest.fixture
def issuer(make_web):
    """Gives out token-1, token-2 and so on to the requests that `accepts` lets through."""
    server = make_web()
    server.accepts, server.lifetime_s, server.issued = lambda _: True, 3600, 0

    def issue(request):
        if not server.accepts(request):
            return answer(401, error="invalid_client", error_description="private words")
        server.issued += 1
        return answer(200, access_token=f"token-{server.issued}", expires_in=server.lifetime_s)

    server.answer = issue
    return server


@pytest.fixture
def client(desk, web, issuer):
    desk.handler(kind="http", url=web.url, oauth_url=f"{issuer.url}/token", **CLIENT)


def tokens(web):
    return [request.headers["Authorization"].removeprefix("Bearer ") for request in web.requests]


@pytest.mark.core
def test_one_token_serves_many_events(desk, web, issuer, client):
    for _ in range(20):
        desk.add()

    desk.process()

    [request] = issuer.requests
    assert (request.path, request.headers["Authorization"]) == ("/token", BASIC)
    assert form(request) == {"grant_type": "client_credentials", "scope": "a b"}
    assert tokens(web) == ["token-1"] * 20


def test_secret_goes_in_the_form_where_the_server_wants_it_there(desk, web, issuer, client):
    issuer.accepts = lambda request: form(request).get("client_secret") == "hush +:%"
    desk.add()

    desk.process()

    assert tokens(web) == ["token-1"]


def test_token_is_renewed_before_it_runs_out(desk, web, issuer, client):
    issuer.lifetime_s = "1"
    desk.start()

    wait_until(lambda: desk.wait_for(desk.add(), "done") and "token-2" in tokens(web), "a renewal")


def test_revoked_token_is_replaced_once_and_at_no_charge(desk, web, issuer, client):
    web.answer = lambda request: reply(
        401 if request.body == b"never" or tokens(web) == ["token-1"] * 2 else 200,
        {"WWW-Authenticate": "Bearer"},
    )
    sent = [desk.add(payload, key="in order") for payload in ["first", "second", "never"]]

    desk.process()

    assert tokens(web) == ["token-1", "token-1", "token-2", "token-2", "token-3"]
    assert [desk.row(token).state for token in sent] == ["done", "done", "retrying"]
    assert desk.row(sent[1]).error is None


def test_refused_login_is_named_and_kills_nothing(desk, web, issuer, client):
    issuer.accepts = lambda _: False
    token = desk.add()

    shown = desk.process().log + desk.walpost.run("doctor", expect=1).stdout

    assert desk.row(token).state == "retrying" and not web.requests
    assert shown.count("OAuth token: its server answered HTTP 401, invalid_client") == 2
    assert "hush" not in shown and "private" not in shown


def test_silent_token_server_does_not_hold_up_a_stop(desk, issuer, client):
    issuer.answer = issuer.never_answer
    desk.handler(timeout="1h")
    desk.walpost.configure(relay={"stop_timeout": "100ms"})
    token = desk.add()
    process = desk.start()
    issuer.wait_for(1)

    process.stop()

    assert desk.row(token).state in ("pending", "retrying")


def test_service_account_signs_its_grant(desk, web, issuer, tmp_path):
    key, account, signature = (tmp_path / name for name in ["key", "account.json", "signature"])
    subprocess.run(["openssl", "genpkey", "-quiet", "-algorithm", "RSA", "-out", key], check=True)
    members = {"client_email": "push@example.com", "private_key_id": "k1", "token_uri": issuer.url}
    account.write_text(json.dumps(members | {"private_key": key.read_text()}, indent=2))
    desk.handler(kind="http", url=web.url, oauth_service_account_file=account, oauth_scope="push")
    desk.add()
    started = int(time.time())

    desk.process()

    [grant] = map(form, issuer.requests)
    assert grant["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    signed, _, _ = grant["assertion"].rpartition(".")
    parts = [base64.urlsafe_b64decode(part + "==") for part in grant["assertion"].split(".")]
    signature.write_bytes(parts[2])
    check = ["openssl", "dgst", "-sha256", "-prverify", key, "-signature", signature]
    subprocess.run(check, input=signed.encode(), check=True)
    assert json.loads(parts[0]) == {"alg": "RS256", "typ": "JWT", "kid": "k1"}
    claims = json.loads(parts[1])
    assert started <= claims["iat"] <= time.time()
    assert claims.pop("exp") - claims.pop("iat") == 3600
    assert claims == {"iss": "push@example.com", "scope": "push", "aud": issuer.url}
    assert tokens(web) == ["token-1"]

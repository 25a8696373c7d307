"""What an http handler sends, and what it makes of the reply."""

import base64
import itertools
import json
import threading
import time
import uuid
from email.utils import formatdate
from urllib.parse import parse_qs, quote

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from support.inbox import produce
from support.net import HOST, free_port
from support.receivers import Certificate, reply
from support.wait import TIMEOUT_S, wait_until
from support.walpost import RELEASE_BINARY

OLD, NEW, OTHER = ("whsec_" + base64.b64encode(bytes(range(n, n + 32))).decode() for n in range(3))
AWKWARD = 'Zoë "Z" \\ &a=b+c% <i>\r\nX-Added: 1\n/../?#😀'


def verify(secret, request):
    Webhook(secret).verify(request.body, dict(request.headers), json_parse=False)


def test_payload_arrives_untouched_and_the_official_library_verifies_it(desk, web):
    desk.handler(kind="http", url=f"{web.url}/hooks", secret=NEW)
    payloads = ['{ "total": 1.10 }', AWKWARD, "", "x" * 3_000_000]
    sent = {desk.add(payload): payload.encode() for payload in payloads}

    desk.process()

    assert {request.headers["webhook-id"]: request.body for request in web.requests} == sent
    for request in web.requests:
        verify(NEW, request)
        assert (request.path, request.headers["Content-Type"]) == ("/hooks", "application/json")
    assert {desk.row(token).state for token in sent} == {"done"}


def test_both_secrets_verify_during_a_rotation(desk, web, tmp_path):
    secrets = tmp_path / "secrets"
    secrets.write_bytes(f"\ufeff{NEW}\r\n\r\n{OLD}\r\n".encode())
    desk.handler(kind="http", url=web.url, secret_file=secrets)
    desk.add()

    desk.process()

    [request] = web.requests
    verify(NEW, request)
    verify(OLD, request)
    with pytest.raises(WebhookVerificationError):
        verify(OTHER, request)


def test_json_template_keeps_each_field_one_value(desk, web):
    body = '{"text": "Hi {payload.name}", "n": {payload.n}, "type": {type}, "data": {payload}}'
    desk.handler(kind="http", url=web.url, secret=NEW, body=body)
    payload = {"name": AWKWARD, "n": 7}
    desk.add(payload)

    desk.process()

    [request] = web.requests
    verify(NEW, request)
    expected = {"text": f"Hi {AWKWARD}", "n": 7, "type": "Created", "data": payload}
    assert json.loads(request.body) == expected


def test_sms_gateway_gets_a_form_and_a_login(desk, web, tmp_path):
    body = tmp_path / "sms.txt"
    body.write_bytes(b"To={payload.phone}&Body={payload.text}\r\n")
    form = "application/x-www-form-urlencoded"
    desk.handler(
        kind="http", url=web.url, content_type=form, body_file=body, username="me", password="p:@w"
    )
    desk.add({"phone": "+15550100", "text": AWKWARD})

    desk.process()

    [request] = web.requests
    assert parse_qs(request.body.decode()) == {"To": ["+15550100"], "Body": [AWKWARD]}
    assert request.headers["Content-Type"] == form
    assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"me:p:@w").decode()
    assert "webhook-signature" not in request.headers


def test_fields_stay_inside_their_path_segment_and_header(desk, web):
    desk.handler(
        kind="http",
        url=web.url + "/users/{key}?k={key}",
        headers="Authorization: Bearer abc, X-Key: {key}, traceparent: {headers.traceparent}",
        content_type="text/plain",
        body="Hi {key}",
    )
    desk.add(key=AWKWARD, headers={"traceparent": "00-ab-cd-01"})

    desk.process()

    [request] = web.requests
    assert request.path == "/users/{0}?k={0}".format(quote(AWKWARD, safe=""))
    assert request.body.decode() == f"Hi {AWKWARD}"
    assert request.headers["Authorization"] == "Bearer abc"
    assert request.headers["traceparent"] == "00-ab-cd-01"
    assert "  X-Added: 1 " in request.headers["X-Key"]
    assert "X-Added" not in request.headers


def test_kafka_record_that_comes_twice_is_posted_once_with_its_fields(
    make_walpost, db, kafka, topic, web
):
    body = "[{id}, {type}, {key}, {topic}, {source}, {headers.tenant}, {payload.total}]"
    walpost = make_walpost(db, kafka, inbox={"topics": topic, "group": topic})
    walpost.configure({"handler out": {"kind": "http", "url": web.url, "body": body}}).run("init")
    token = str(uuid.uuid4())
    headers = {"id": token, "type": "Paid", "source": "shop", "tenant": "north"}
    produce(kafka, topic, [{"key": "k", "value": '{"total": 5}', "headers": headers}] * 2)

    walpost.run("inbox", "--until", "idle")

    [request] = web.requests
    assert json.loads(request.body) == [token, "Paid", "k", topic, "shop", "north", 5]


def test_proxy_variable_is_heeded(desk, web):
    url = f"http://{HOST}:{free_port()}/hooks"
    desk.handler(kind="http", url=url)
    desk.add()

    desk.process(env={"http_proxy": web.url, "no_proxy": "", "NO_PROXY": ""})

    assert [request.path for request in web.requests] == [url]


def test_only_2xx_succeeds_and_no_redirect_is_followed(desk, web):
    web.answer = lambda request: reply(int(request.body or 200), {"Location": "/elsewhere"})
    desk.handler(kind="http", url=web.url)
    expected = {200: "done", 202: "done", 299: "done", 410: "dead"}
    expected |= dict.fromkeys([301, 302, 307, 400, 401, 404, 429, 500, 503], "retrying")
    tokens = {status: desk.add(str(status)) for status in expected}

    desk.process()

    assert {status: desk.row(token).state for status, token in tokens.items()} == expected
    assert "HTTP 503" in desk.row(tokens[503]).error
    assert {request.path for request in web.requests} == {"/"}


def test_retry_has_the_same_id_and_a_valid_signature(desk, web):
    web.answer = lambda _: reply(500 if len(web.requests) < 3 else 200)
    desk.walpost.configure(inbox={"retry_delay": "10ms"})
    desk.handler(kind="http", url=web.url, secret=NEW)
    token = desk.add()

    desk.start()

    desk.wait_for(token, "done")
    assert [request.headers["webhook-id"] for request in web.requests] == [token] * 3
    for request in web.requests:
        verify(NEW, request)


def test_retry_after_is_heeded_up_to_a_day(desk, web):
    """A 429 or 503 would replace the back-off, and pause the handler for the other events."""
    web.answer = lambda request: reply(500, {"Retry-After": request.body.decode()})
    desk.handler(kind="http", url=web.url)
    in_five_hours = formatdate(time.time() + 5 * 3600, usegmt=True)
    hours = {"10800": 3, in_five_hours: 5, "999999999": 24, "1": 1, "soon": 1, "-5": 1}
    tokens = {value: desk.add(value) for value in hours}

    desk.process()

    assert {value: round(desk.row(t).wait_s / 3600) for value, t in tokens.items()} == hours


def test_endless_reply_is_cut_off_and_its_status_counts(desk, web):
    web.answer = lambda request: reply(int(request.body), chunks=itertools.repeat(b"x" * 4096))
    desk.handler(kind="http", url=web.url, timeout="1h")
    accepted, refused = desk.add("200"), desk.add("500")

    desk.process()

    assert desk.row(accepted).state == "done"
    assert "HTTP 500" in desk.row(refused).error


def test_silent_receiver_times_out(desk, web):
    web.answer = web.never_answer
    desk.handler(kind="http", url=web.url, timeout="200ms")
    token = desk.add()

    desk.process()

    assert desk.row(token).state == "retrying"
    assert "timeout of 200ms" in desk.row(token).error


def test_certificate_is_checked_against_the_given_ca(desk, make_web, certificate):
    web = make_web(certificate)
    desk.handler(kind="http", url=web.url)
    token = desk.add()

    assert "ca_file" in desk.process().log
    assert "certificate" in desk.row(token).error
    assert not web.requests

    desk.handler(ca_file=certificate.path)
    desk.retry_now()
    assert desk.row(token).state == "done"


def test_trusted_certificate_of_another_host_is_refused(desk, make_web, tmp_path):
    other = Certificate(tmp_path, "127.0.0.2")
    web = make_web(other)
    desk.handler(kind="http", url=web.url, ca_file=other.path)
    token = desk.add()

    desk.process()

    assert "certificate" in desk.row(token).error
    assert not web.requests


def test_failures_show_no_secret_and_no_payload(desk, web):
    web.answer = lambda request: reply(400, chunks=[request.body])
    options = {"kind": "http", "secret": NEW, "headers": "X-Key: hush", "username": "me"}
    desk.walpost.configure(log={"level": "debug"})
    desk.handler("up", types="Up", url=f"{web.url}/hush", password="hush", **options)
    desk.handler("down", url=f"http://me:hush@{HOST}:{free_port()}/hush?hush", **options)
    tokens = [desk.add("hush", type) for type in ("Up", "Down")]

    shown = desk.process().log + "".join(desk.row(token).error for token in tokens)

    assert "hush" not in shown
    assert NEW[6:] not in shown


def test_200_webhooks_are_in_flight_at_once(desk, web):
    everyone = threading.Barrier(200, timeout=TIMEOUT_S)
    web.answer = lambda _: (everyone.wait(), reply(200))[1]
    desk.handler(kind="http", url=web.url, timeout="5m")
    desk.db.sql(
        """INSERT INTO inbox (idempotent_token, type, payload, key)
           SELECT gen_random_uuid(), 'Created', n, n % 200 FROM generate_series(0, 399) AS n"""
    )

    desk.process()

    assert desk.db.value("SELECT count(*) FROM inbox WHERE is_processed") == 400
    assert {int(request.body) for request in web.requests[:200]} == set(range(200))


@pytest.mark.core
def test_concurrency_is_a_limit(desk, web):
    trio = threading.Barrier(3, timeout=TIMEOUT_S)
    answered, under_way = [], []

    def answer(request):
        under_way.append(len(web.requests) - len(answered))
        trio.wait()
        answered.append(request)
        return reply(200)

    web.answer = answer
    desk.handler(kind="http", url=web.url, concurrency=3, timeout="5m")
    for _ in range(12):
        desk.add()

    desk.process()

    assert (len(answered), max(under_way)) == (12, 3)


def test_dead_on_names_the_final_statuses(desk, web):
    web.answer = lambda request: reply(int(request.body))
    desk.handler(kind="http", url=web.url, dead_on="400, 404, 422")
    expected = {400: "dead", 404: "dead", 422: "dead", 410: "retrying", 500: "retrying"}
    tokens = {status: desk.add(str(status)) for status in expected}

    desk.process()

    assert {status: desk.row(token).state for status, token in tokens.items()} == expected


def test_trace_context_goes_on_where_it_is_valid(desk, web):
    parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    desk.handler(kind="http", url=web.url)
    for headers in [
        {"traceparent": parent, "tracestate": "a=1"},
        {"ce_traceparent": parent},
        {"traceparent": parent + "\r\nX-Added: 1", "tracestate": "a=1"},
        None,
    ]:
        desk.add(key="in order", headers=headers)

    desk.process()

    sent = [(each.headers["traceparent"], each.headers["tracestate"]) for each in web.requests]
    assert sent == [(parent, "a=1"), (parent, None), (None, None), (None, None)]


@pytest.mark.core
def test_changed_files_are_read_again_and_a_broken_one_is_not_used(desk, web, tmp_path):
    secret, headers = tmp_path / "secret", tmp_path / "headers"
    secret.write_text(OLD)
    headers.write_text("X-Key: old")
    desk.handler(kind="http", url=web.url, secret_file=secret, headers_file=headers)
    process = desk.start()

    def send():
        desk.wait_for(desk.add(), "done")
        return web.requests[-1]

    verify(OLD, send())
    secret.write_text(NEW)
    headers.write_text("X-Key: new")
    wait_until(lambda: send().headers["X-Key"] == "new", "the new header")
    secret.write_text("whsec_hush!")
    wait_until(lambda: send() and "a changed file is not used" in process.log, "the complaint")

    verify(NEW, send())
    assert "hush" not in process.stop().log


def test_template_over_a_large_array_takes_a_small_multiple_of_it(desk, web):
    desk.handler(kind="http", url=web.url, body='{"last": {payload.last}}')
    size = 20_000_000
    token = desk.add('{"all": [' + "1," * (size // 2) + '1], "last": 7}')
    desk.walpost.binary = RELEASE_BINARY

    process = desk.start()

    desk.wait_for(token, "done")
    assert web.requests[0].body == b'{"last": 7}'
    assert process.peak_rss_bytes() < 30_000_000 + 6 * size

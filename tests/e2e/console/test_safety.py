"""Who the console answers, and what it refuses."""

import json
import re
import socket
from urllib.parse import quote

import pytest

from support.console import OPENAPI, Console
from support.net import HOST, free_port
from support.wait import TIMEOUT_S, wait_until

TOKEN = "operator-token-0123456789"
READ_TOKEN = "reader-token-0123456789"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def routes(console):
    for template, operations in OPENAPI["paths"].items():
        path = re.sub(r"\{\w+}", "1", template.replace("{pipeline}", console.pipeline))
        yield from ((method.upper(), path) for method in operations if method != "parameters")


def test_without_a_token_each_start_prints_a_new_one_and_never_logs_it(make_walpost):
    first, second = Console(make_walpost()), Console(make_walpost())

    assert re.fullmatch(rf"http://{HOST}:{first.port}/#token=[0-9a-f]{{64}}", first.link)
    assert first.get("/api/session")["role"] == "operator"
    first.get("/api/session", 401, bearer(second.token))
    assert first.token not in first.process.stop().log


def test_every_route_needs_a_login_and_the_read_token_cannot_act(make_walpost):
    console = Console(make_walpost(console={"token": TOKEN, "read_token": READ_TOKEN}))
    assert console.link == f"http://{HOST}:{console.port}/"

    for method, path in routes(console):
        for login in None, "Bearer ", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}0", f"Basic {TOKEN}":
            reply = console.send(method, path, headers={"Authorization": login})
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer"), path
        as_reader = console.send(method, path, headers=bearer(READ_TOKEN))
        assert (as_reader.status == 403) == (method == "POST"), path

    console.get("/api/session", 401, {"Authorization": None}, token=TOKEN)
    session = console.get("/api/session", headers=bearer(READ_TOKEN))
    assert (session["role"], session["may_act"]) == ("reader", False)
    assert "action" not in console.process.log


def test_a_changed_token_file_ends_the_old_login(make_walpost, tmp_path):
    file = tmp_path / "token"
    file.write_text(f"{TOKEN}\n")
    console = Console(make_walpost(console={"token_file": file}), TOKEN)

    file.write_text("another-token-0123456789\n")

    wait_until(lambda: console.send("GET", "/api/session").status == 401, "the old token to end")
    assert console.get("/api/session", headers=bearer("another-token-0123456789"))["may_act"]


def test_other_hosts_and_origins_are_refused(make_walpost):
    console = Console(make_walpost())
    own = f"{HOST}:{console.port}"

    for headers in (
        {"Origin": f"http://{own}", "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost:8000", "Origin": "http://localhost:8000"},
        {"Host": "[::1]:8000"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"},
    ):
        console.get("/api/session", headers=headers)
    for headers in (
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example", "Origin": "http://127.0.0.1.other.example"},
        {"Host": "192.0.2.1"},
        {"Origin": "http://other.example"},
        {"Origin": f"http://{HOST}:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "no-cors"},
    ):
        for path in "/", "/api/session":
            assert "console.url" in console.get(path, 403, headers)["hint"], headers
        console.post("handlers/mail/pause", 403, headers)
    preflight = console.send("OPTIONS", "/api/session", headers={"Origin": "http://other.example"})
    assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (403, None)


def test_behind_a_proxy_the_path_may_be_left_on_or_taken_off(make_walpost):
    console = Console(make_walpost(console={"url": "https://Ops.example.com:443/tools/walpost"}))
    assert console.link.lower().startswith("https://ops.example.com/tools/walpost/#token=")
    origin = {"Origin": "https://ops.example.com"}

    for prefix in "", "/tools/walpost":
        for headers in origin, origin | {"Host": "ops.example.com"}:
            assert console.get(f"{prefix}/api/session", headers=headers)["may_act"]
        assert console.send("GET", f"{prefix}/api/openapi.json").status == 200
    assert console.send("GET", "/tools/walpost").headers["Location"] == "/tools/walpost/"
    console.get("/tools/walposts/api/session", 404)
    console.get(
        "/api/session", 403, {"Host": "ops.example.com", "Origin": "http://ops.example.com"}
    )


def test_bad_requests_are_refused_with_their_cause_before_any_database_is_asked(make_walpost):
    console = Console(make_walpost())
    replays, actions = f"{console.base}/replays", f"{console.base}/actions"

    for method, target, body, status, cause in (
        ("GET", "/api/nothing", None, 404, "no such route"),
        ("GET", "/../etc/passwd", None, 404, "no such page"),
        ("GET", f"/api/pipelines/{quote('<b>/x', '')}", None, 404, 'no pipeline "<b>/x"'),
        ("GET", "/api/pipelines/%ff", None, 404, "no such route"),
        ("DELETE", actions, None, 405, "takes GET"),
        ("GET", f"{console.base}/handlers/mail/pause", None, 405, "takes POST"),
        ("GET", f"{actions}?limt=1", None, 400, 'unknown parameter "limt"'),
        ("GET", f"{actions}?limit=201", None, 400, "from 1 to 200"),
        ("GET", f"{actions}?limit=1&limit=2", None, 400, "at most 1 value"),
        ("GET", f"{actions}?limit=1%000", None, 400, "NUL"),
        ("GET", f"{actions}?limit=%ff", None, 400, "UTF-8"),
        ("POST", f"{replays}?dry_run=true", '{"since": "1h"}', 400, "not a query"),
        ("POST", replays, '{"since": "1h", "dryrun": true}', 400, 'unknown parameter "dryrun"'),
        ("POST", replays, '{"since": "1h", "type": []}', 400, "empty array"),
        ("POST", replays, '{"since": "1h", "type": [null]}', 400, "takes texts"),
        ("POST", replays, '{"since": "1h\\u0000"}', 400, "NUL"),
        ("POST", replays, json.dumps({"id": list(range(1001))}), 400, "at most 1000 values"),
        ("POST", replays, "since=1h", 400, "not a JSON object"),
        ("POST", replays, "[" * 100_000, 400, "not a JSON object"),
    ):
        reply = console.send(method, target, body)
        assert (reply.status, cause in json.loads(reply.text)["error"]) == (status, True), reply
        assert reply.headers["Content-Type"] == "application/json"
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        assert reply.headers["X-Content-Type-Options"] == "nosniff"


def test_an_oversized_request_is_refused_without_waiting_for_the_rest(make_walpost):
    console = Console(make_walpost())
    start = f"POST {console.base}/replays HTTP/1.1\r\nHost: {HOST}\r\n"

    for rest, status in ("Content-Length: 262145\r\n\r\n", 413), (f"X: {'x' * 17000}", 400):
        with socket.create_connection((HOST, console.port), TIMEOUT_S) as client:
            client.sendall((start + rest).encode())
            assert client.recv(12) == f"HTTP/1.1 {status}".encode()

    assert console.get("/api/session")["may_act"]


def test_no_reply_has_a_secret_even_where_it_is_quoted(make_walpost):
    secrets = ["url-password-1", 'quoted"password\\2', "header-key-000003", TOKEN]
    walpost = make_walpost(
        postgres={"url": f"postgresql://me:{secrets[0]}@{HOST}:{free_port()}/none"},
        console={"token": TOKEN},
    )
    hook = {"kind": "http", "url": f"http://{HOST}:{free_port()}/", "username": "me"}
    hook |= {"password": secrets[1], "headers": f"X-Key: Token {secrets[2]}"}
    console = Console(walpost.configure({"handler hook": hook}))

    for secret in secrets:
        refusal = console.get(f"/api/pipelines/{quote(secret, '')}", 404)
        assert refusal["error"] == 'there is no pipeline "***"'
        console.post("replays", 503, since=secret)

    shown = json.dumps(console.overview()) + console.process.stop().log
    assert not [secret for secret in secrets if json.dumps(secret)[1:-1] in shown]


def test_a_rotated_secret_is_hidden_too(make_walpost, tmp_path):
    headers = tmp_path / "headers"
    headers.write_text("X-Key: header-key-000001")
    hook = {"kind": "http", "url": f"http://{HOST}:{free_port()}/", "headers_file": headers}
    console = Console(make_walpost(console={"token": TOKEN}).configure({"handler hook": hook}))

    headers.write_text("X-Key: header-key-000002")

    for key in "header-key-000002", "header-key-000001":
        wait_until(lambda key=key: "***" in console.get(f"/api/pipelines/{key}", 404)["error"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"token": TOKEN, "read_token": TOKEN}, "same as console.token"),
        ({"token": "two words"}, "has a blank"),
        ({"url": "ops.example.com/walpost"}, "not the address of a page"),
        ({"listen": "9188"}, "not host:port"),
    ],
)
def test_a_mistake_in_the_options_stops_the_start(make_walpost, options, cause):
    assert cause in make_walpost(console=options).run("console", expect=2).log


def test_console_options_in_one_file_of_a_folder_are_not_ignored(make_walpost, tmp_path):
    walpost = make_walpost(console={"payloads": "hide"})
    (tmp_path / "shop.ini").write_text(walpost.config_text())

    refusal = walpost.run("console", "--listen", f"{HOST}:{free_port()}", config=tmp_path, expect=2)

    assert "move [console] to common.ini" in refusal.log

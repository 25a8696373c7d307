"""`walpost render` shows a message and sends nothing."""

import pytest

MAIL = {
    "kind": "smtp",
    "url": "smtp://127.0.0.1:1",
    "from": "Clínica <desk@example.com>",
    "to": "{payload.to}",
    "bcc": "log@example.com",
    "subject": "Olá {payload.name}",
    "body": "At {payload.time|09:00} in {headers.room}",
    "html": "<b>{payload.name}</b>",
}
PAYLOAD = '{"to": "zoe@example.com", "name": "Zoë & Co"}'


@pytest.fixture
def offline(make_walpost):
    """It has no database."""
    return make_walpost().configure({"handler mail": MAIL})


def test_mail_is_shown_as_its_reader_would_see_it(offline, tmp_path):
    (tmp_path / "event.json").write_text(PAYLOAD)

    flags = ["--payload-file", tmp_path / "event.json", "--header", "room=2"]
    lines = offline.run("render", "mail", *flags).stdout.splitlines()

    assert {
        "RCPT TO:<log@example.com>",
        "From: Clínica <desk@example.com>",
        "Subject: Olá Zoë & Co",
        "At 09:00 in 2",
        "<b>Zoë &amp; Co</b>",
    } <= set(lines)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["mail", "--payload", PAYLOAD], 1, "would be dead: body: {headers.room} is missing"),
        (["mial", "--payload", "{}"], 2, "did you mean mail?"),
        (["mail", "--key", "k"], 2, "needs --payload"),
        (["books", "--payload", "{}"], 2, "sends no message"),
        ([], 2, "the name of one handler"),
    ],
)
def test_mistake_is_named(offline, arguments, code, cause):
    offline.configure({"handler books": {"function": "on_event", "fan_out": True}})
    assert cause in offline.run("render", *arguments, expect=code).log


def test_stored_event_is_shown_without_secrets_and_stays_pending(desk, web, tmp_path):
    (tmp_path / "headers").write_text("X-Partner: hush")
    url = web.url.replace("//", "//me:hush@") + "/users/{key}"
    desk.handler(kind="http", url=url, headers_file=tmp_path / "headers", body='{"n": {payload}}')
    assert "no event for" in desk.walpost.run("render", "out", expect=1).log
    first, _ = desk.add("1", key="ann"), desk.add("2", key="bo")

    named = desk.walpost.run("render", "out", "--id", first).stdout
    newest = desk.walpost.run("render", "out").stdout

    assert named.startswith(f"POST {web.url.replace('//', '//***@')}/users/ann\n")
    assert f"webhook-id: {first}\n" in named and "X-Partner: ***\n" in named
    assert named.endswith('\n{"n": 1}\n') and newest.endswith('\n{"n": 2}\n')
    assert "hush" not in named
    assert (desk.row(first).state, web.requests) == ("pending", [])

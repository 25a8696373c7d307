"""What an smtp handler sends, and what it makes of the server's replies."""

import base64
from contextlib import closing
from email import message_from_bytes
from email.header import decode_header, make_header

import pytest
from aiosmtpd.smtp import AuthResult

from support.net import HOST, free_port
from support.receivers import RefusingMailServer

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")


def check_login(_server, _session, _envelope, _mechanism, given):
    return AuthResult(success=(given.login, given.password) == (b"desk", b"hush"), handled=False)


def test_mail_with_non_ascii_text_is_parsed_as_written(desk, smtp, mail_handler, tmp_path):
    body = tmp_path / "booked.txt"
    body.write_bytes("\ufeffДобрый день, {payload.name}!\r\n\r\n{payload.note}\r\n".encode())
    mail_handler(
        smtp,
        **{"from": "Clínica São João <desk@example.com>"},
        to="{payload.name} <{payload.email}>, log@example.com",
        reply_to='"Desk, North" <help@example.com>',
        subject="予約 {payload.id} が確定しました: {payload.name}, ждём вас в четверг 😀",
        body=None,
        body_file=body,
    )
    note = "long " * 500 + "= "
    token = desk.add({"name": "Zoë Müller", "email": "zoe@bücher.example", "id": 7, "note": note})

    desk.process()

    [mail] = smtp.mails
    message = mail.message
    assert mail.sender == "desk@example.com"
    assert mail.recipients == ["zoe@xn--bcher-kva.example", "log@example.com"]
    assert message["From"] == "Clínica São João <desk@example.com>"
    assert message["To"] == "Zoë Müller <zoe@xn--bcher-kva.example>, log@example.com"
    assert message["Reply-To"].addresses[0].display_name == "Desk, North"
    assert message["Subject"] == "予約 7 が確定しました: Zoë Müller, ждём вас в четверг 😀"
    assert message["Message-ID"] == f"<{token}@example.com>"
    assert message["Date"].datetime
    assert mail.text == f"Добрый день, Zoë Müller!\n\n{note}\n"
    assert mail.raw.isascii()
    assert not message.defects and not any(value.defects for value in message.values())


def test_long_non_ascii_name_and_address_arrive(desk, smtp, mail_handler):
    mail_handler(smtp, to="{payload.name} <{payload.email}>")
    name = "Александра Константиновна Преображенская"
    desk.add({"name": name, "email": "a@example.com"}, key="in order")
    desk.add({"name": "", "email": "zoë@example.com"}, key="in order")

    desk.process()

    named, international = smtp.mails
    to = make_header(decode_header(message_from_bytes(named.raw)["To"]))
    assert str(to) == f"{name} <a@example.com>"
    assert international.recipients == ["zoë@example.com"]


def test_event_text_adds_no_header_or_recipient_and_ends_nothing(desk, smtp, mail_handler):
    mail_handler(smtp, to="{payload} <ann@example.com>", subject="{payload}", body="{payload}")
    texts = [
        ".",
        "a\r\nBcc: eve@example.com\r\n\r\nb",
        '" <eve@example.com>, "',
        "a\r\n.\r\nQUIT\n.\nb\r.\r..c",
        "=?UTF-8?Q?a=0D=0Ab?=",
    ]
    for text in texts:
        desk.add(text, key="in order")

    desk.process()

    for text, mail in zip(texts, smtp.mails, strict=True):
        assert mail.recipients == ["ann@example.com"]
        assert [to.addr_spec for to in mail.message["To"].addresses] == ["ann@example.com"]
        assert mail.message.keys() == smtp.mails[0].message.keys()
        assert mail.message["Subject"] == text.replace("\r", " ").replace("\n", " ")
        assert mail.text.splitlines() == text.splitlines()


def test_html_body_escapes_fields(desk, smtp, mail_handler):
    mail_handler(smtp, content_type="text/html", body="<p style='{color:red}'>{payload}</p>")
    desk.add("<b>&")

    desk.process()

    [mail] = smtp.mails
    assert mail.message.get_content_type() == "text/html"
    assert mail.text == "<p style='{color:red}'>&lt;b&gt;&amp;</p>\n"


def test_event_that_yields_no_mail_is_dead_with_the_cause(desk, smtp, mail_handler):
    mail_handler(smtp, to="{payload.to}", body="At {payload.time}")
    causes = {
        desk.add({"to": "ann@example.com"}): "body: {payload.time} is missing",
        desk.add({"to": None, "time": 9}): "to: {payload.to} is null",
        desk.add({"to": "ann@example.com, eve@example.com", "time": 9}): "exactly one",
        desk.add({"to": "ann@example.com>\r\nRCPT TO:<eve@example.com", "time": 9}): "exactly one",
        desk.add("ann@example.com"): "needs a JSON payload",
    }

    assert "ann@" not in desk.process().log

    for token, cause in causes.items():
        assert desk.row(token).state == "dead"
        assert cause in desk.row(token).error
    assert not smtp.mails


@pytest.mark.parametrize("command", ["RCPT", "DATA"])
def test_4xx_is_retried_and_5xx_is_dead(desk, smtp, mail_handler, command):
    smtp.script[command] = ["550 5.1.1 <ann@example.com>: unknown", "451 4.7.1 greylisted"]
    mail_handler(smtp)
    refused, deferred = desk.add(key="in order"), desk.add(key="in order")

    desk.process()

    assert (desk.row(refused).state, desk.row(deferred).state) == ("dead", "retrying")
    assert "550 5.1.1 <...>: unknown" in desk.row(refused).error
    assert "451 4.7.1 greylisted" in desk.row(deferred).error
    desk.retry_now()
    assert (desk.row(refused).state, desk.row(deferred).state) == ("dead", "done")


def test_message_id_is_the_same_on_every_attempt(desk, smtp, mail_handler):
    smtp.script["DATA"] = ["451 later"]
    mail_handler(smtp)
    token = desk.add()

    desk.process()
    desk.retry_now()

    assert [mail.message["Message-ID"] for mail in smtp.mails] == [f"<{token}@example.com>"] * 2


def test_mail_waits_for_the_right_ca_and_password(desk, make_smtp, mail_handler, certificate):
    smtp = make_smtp(tls_context=certificate.context, authenticator=check_login, auth_required=True)
    mail_handler(smtp.start())
    token = desk.add()

    for options, cause in [
        ({}, "certificate"),
        ({"ca_file": certificate.path}, "530"),
        ({"username": "desk", "password": "hush-not"}, "535"),
    ]:
        mail_handler(smtp, **options)
        assert "hush" not in desk.retry_now().log
        assert desk.row(token).state == "retrying"
        assert cause in desk.row(token).error

    mail_handler(smtp, password="hush")
    desk.retry_now()
    assert [mail.is_encrypted for mail in smtp.mails] == [True]


def test_password_goes_in_the_clear_only_with_starttls_off(desk, make_smtp, mail_handler):
    logins = []
    smtp = make_smtp(
        authenticator=lambda *given: logins.append(given) or check_login(*given),
        auth_require_tls=False,
    ).start()
    mail_handler(smtp, username="desk", password="hush")
    token = desk.add()

    desk.process()
    assert "STARTTLS" in desk.row(token).error
    assert not logins

    mail_handler(smtp, starttls="off")
    desk.retry_now()
    assert (desk.row(token).state, len(logins)) == ("done", 1)


def test_required_starttls_sends_nothing_in_the_clear(desk, smtp, mail_handler):
    mail_handler(smtp, starttls="required")
    token = desk.add()

    desk.process()

    assert "STARTTLS" in desk.row(token).error
    assert not smtp.mails


@pytest.mark.parametrize("tls", ["ssl_context", "tls_context"], ids=["smtps", "starttls"])
def test_large_mail_goes_over_tls(desk, make_smtp, mail_handler, certificate, tls):
    smtp = make_smtp(**{tls: certificate.context}).start()
    mail_handler(smtp, ca_file=certificate.path, body="{payload}")
    text = ".a line of text\n" * 30_000
    desk.add(text)

    desk.process()

    [mail] = smtp.mails
    assert mail.is_encrypted
    assert mail.text == text


def test_server_that_falls_silent_times_out(desk, smtp, mail_handler):
    smtp.script["DATA"] = [smtp.SILENCE]
    mail_handler(smtp, timeout="500ms")
    token = desk.add()

    desk.process()

    assert desk.row(token).state == "retrying"
    assert "timeout of 500ms" in desk.row(token).error


def test_nobody_gets_a_mail_of_which_one_recipient_is_refused(desk, smtp, mail_handler):
    smtp.script["RCPT"] = ["250 OK", "550 unknown"]
    mail_handler(smtp, to="ann@example.com, bob@example.com")
    token = desk.add()

    desk.process()

    assert (desk.row(token).state, smtp.mails) == ("dead", [])


def test_accepted_mail_is_done_though_the_goodbye_never_comes(desk, smtp, mail_handler):
    smtp.script["QUIT"] = [smtp.SILENCE]
    mail_handler(smtp, timeout="1h")
    token = desk.add()

    desk.process(timeout=60)

    assert desk.row(token).state == "done"


def test_silent_mail_server_holds_up_neither_webhooks_nor_a_stop(desk, smtp, web, mail_handler):
    smtp.script["DATA"] = [smtp.SILENCE]
    desk.walpost.configure(relay={"stop_timeout": "1s"})
    mail_handler(smtp, types="Mail", timeout="1h")
    desk.handler(kind="http", url=web.url)
    mail = desk.add(type="Mail")
    process = desk.start()
    smtp.wait_for(1)

    desk.wait_for(desk.add(), "done")

    process.stop()
    assert desk.row(mail).state in ("pending", "retrying")


LOGIN = {"username": "desk", "password": "hush", "starttls": "off"}


@pytest.mark.parametrize(
    ("replies", "options", "state", "cause"),
    [
        ({"greeting": "554 no service"}, {}, "retrying", "554 no service"),
        ({"EHLO": "502 what", "HELO": "502 what"}, {}, "retrying", "502 what"),
        ({"EHLO": "502 what"}, {"starttls": "required"}, "retrying", "502 what"),
        (
            {"EHLO": "250-hi\r\n250 STARTTLS", "STARTTLS": "502 no"},
            {"starttls": "required"},
            "retrying",
            "STARTTLS",
        ),
        ({"RCPT": "554 5.7.1 Relay access denied"}, LOGIN, "retrying", "Relay access"),
        ({"RCPT": "451 later", "QUIT": "554 go away"}, {}, "retrying", "451 later"),
        ({"MAIL": "553 sender not allowed"}, {}, "retrying", "553 sender"),
        ({"RCPT": "504 5.5.2 need a full host name"}, {}, "retrying", "504"),
        ({"MAIL": "552 too large"}, {}, "dead", "552 too large"),
        ({"RCPT": "550 5.1.1 unknown"}, LOGIN, "dead", "550 5.1.1"),
        ({"EHLO": "502 what", "RCPT": "550 unknown", "QUIT": "421 bye"}, {}, "dead", "550 unknown"),
    ],
)
def test_only_a_5xx_about_the_mail_kills_it(desk, mail_handler, replies, options, state, cause):
    with closing(RefusingMailServer(replies)) as server:
        mail_handler(server, **options)
        token = desk.add()
        desk.process()

    assert desk.row(token).state == state
    assert cause in desk.row(token).error


def test_proxy_for_all_protocols_does_not_divert_mail(desk, smtp, mail_handler):
    mail_handler(smtp)
    desk.add()
    proxy = f"http://{HOST}:{free_port()}"

    desk.process(env={"ALL_PROXY": proxy, "all_proxy": proxy, "no_proxy": "", "NO_PROXY": ""})

    assert len(smtp.mails) == 1


@pytest.mark.core
def test_connection_is_used_again_until_the_server_gives_it_up(desk, smtp, mail_handler):
    smtp.script["MAIL"] = ["250 OK"] * 3 + ["421 too many messages in one connection"]
    mail_handler(smtp)
    tokens = [desk.add(key="in order") for _ in range(5)]

    desk.process()

    ports = [mail.client_port for mail in smtp.mails]
    assert ports == [ports[0]] * 3 + [ports[3]] * 2 and ports[0] != ports[3]
    assert {(desk.row(token).state, desk.row(token).error) for token in tokens} == {("done", None)}


def test_mail_has_a_text_and_an_html_part_and_copies(desk, smtp, mail_handler, tmp_path):
    html = tmp_path / "mail.html"
    html.write_text("<p>{payload.name}</p>")
    copies = {"cc": "Bo <bo@example.com>, {payload.cc|}", "bcc": "log@example.com, ann@example.com"}
    mail_handler(smtp, body="Hi {payload.name}", html_file=html, **copies)
    token = desk.add({"name": "<Zoë>"})

    desk.process()

    [mail] = smtp.mails
    message = mail.message
    assert mail.recipients == ["ann@example.com", "bo@example.com", "log@example.com"]
    assert (message["Cc"], message["Message-ID"]) == (
        "Bo <bo@example.com>",
        f"<{token}@example.com>",
    )
    assert b"log@" not in mail.raw and len(message.keys()) == len(set(message.keys()))
    assert message.get_content_type() == "multipart/alternative"
    parts = [(part.get_content_type(), part.get_content()) for part in message.iter_parts()]
    assert parts == [("text/plain", "Hi <Zoë>\r\n"), ("text/html", "<p>&lt;Zoë&gt;</p>\r\n")]


INVITATION = """BEGIN:VCALENDAR
METHOD:REQUEST
BEGIN:VEVENT
DTSTART:{payload.start}
SUMMARY:{payload.what}
END:VEVENT
END:VCALENDAR
"""


def test_attachments_come_from_a_file_a_template_and_a_field(desk, smtp, mail_handler):
    terms, ticket = bytes(range(256)) * 2000, b"\x00\xffticket"
    (desk.walpost.dir / "terms.pdf").write_bytes(terms)
    (desk.walpost.dir / "invite.ics").write_text(INVITATION)
    entries = [
        "Terms.pdf: file terms.pdf",
        "invite.ics: template invite.ics",
        "{payload.what}.png: base64 {payload.ticket|}",
    ]
    mail_handler(smtp, html="<p>Hello</p>", attachments=", ".join(entries))
    event = {"start": "2026-03-04T09:00:00+01:00", "what": 'Zoë, "Z"\r\nEND:VEVENT'}
    desk.add(event | {"ticket": base64.b64encode(ticket).decode()}, key="in order")
    desk.add(event, key="in order")
    damaged = desk.add(event | {"ticket": "not base64!"})

    desk.process()

    whole, without = (mail.message for mail in smtp.mails)
    files = {
        part.get_filename(): (part.get_content_type(), part.get_payload(decode=True))
        for part in whole.iter_attachments()
    }
    invitation = INVITATION.replace("{payload.start}", "20260304T080000Z").replace("\n", "\r\n")
    invitation = invitation.replace("{payload.what}", 'Zoë\\, "Z"\\nEND:VEVENT')
    assert files == {
        "Terms.pdf": ("application/pdf", terms),
        "invite.ics": ("text/calendar", invitation.encode()),
        'Zoë, "Z"  END:VEVENT.png': ("image/png", ticket),
    }
    assert [*whole.iter_attachments()][1].get_param("method") == "REQUEST"
    assert whole.get_body(["plain"]).get_content() == "Hello\r\n"
    assert whole.get_body(["html"]).get_content() == "<p>Hello</p>\r\n"
    assert smtp.mails[0].raw.isascii() and not any(part.defects for part in whole.walk())
    assert len([*without.iter_attachments()]) == 2
    assert desk.row(damaged).state == "dead"
    assert "{payload.ticket} is not base64" in desk.row(damaged).error

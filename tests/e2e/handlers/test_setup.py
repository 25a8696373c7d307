"""Handlers that are set up wrongly, and what `doctor` finds without sending anything."""

import pytest

from support.net import HOST, free_port

HOOK = {"kind": "http", "url": f"http://{HOST}:{free_port()}/hush"}
MAIL = {
    "kind": "smtp",
    "url": f"smtp://{HOST}:{free_port()}",
    "from": "desk@example.com",
    "to": "{payload.to}",
    "subject": "Hi",
    "body": "Hello",
}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (HOOK | {"url": None}, "needs the option url"),
        (HOOK | {"url": f"{HOST}/hush"}, "neither http:// nor https://"),
        (HOOK | {"url": f"http://{HOST}:port/hush"}, "not a valid URL"),
        (HOOK | {"url": "http://{payload.host}/hush"}, "only in the path"),
        (HOOK | {"secret": "whsec_hush!"}, "secret: entry 1 is not whsec_"),
        (HOOK | {"secret": ""}, "secret is set but empty"),
        (HOOK | {"headers": "Bearer hush"}, "Name: value"),
        (HOOK | {"body": '{"a": {id}'}, "does not yield valid JSON"),
        (HOOK | {"subject": "Hi"}, "kind = http takes no subject"),
        (HOOK | {"dead_on": "400, 200"}, '"200" is not a status'),
        (HOOK | {"oauth_client_secret": "hush"}, "OAuth needs oauth_url"),
        (HOOK | {"oauth_service_account": "hush", "oauth_scope": "s"}, "a private_key"),
        (MAIL | {"body": "Hi { payload.name }"}, "would be sent as it stands"),
        (MAIL | {"attachments": "terms.pdf"}, "is not an attachment"),
        (MAIL | {"attachments": "a.pdf: file absent.pdf"}, "absent.pdf"),
        (MAIL | {"html": "<p>", "content_type": "text/html"}, "both HTML"),
        (MAIL | {"url": "smtp://{payload.host}"}, "cannot hold a field"),
        (MAIL | {"body": None}, "needs the option body"),
        (MAIL | {"subject": "Hi {name}"}, "subject: unknown field {name}"),
        (MAIL | {"from": "desk"}, "not a mail address"),
        (MAIL | {"ca": "ca.pem"}, "ca_file"),
        (MAIL | {"password": "hush"}, "password needs a username"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistake_exits_2_with_its_cause_before_any_connection(make_walpost, options, cause):
    log = (
        make_walpost()
        .configure({"handler out": options})
        .run("inbox", "--only", "process", expect=2)
        .log
    )

    assert "[handler out]" in log
    assert cause in log
    assert "hush" not in log


def test_doctor_reaches_each_server_and_sends_nothing(desk, web, smtp, mail_handler):
    mail_handler(smtp, types="Mail")
    desk.handler("partner", kind="http", url=web.url + "/{key}")

    report = desk.walpost.run("doctor").stdout

    assert "mail" in report and "partner" in report
    assert not web.requests and not smtp.mails


def test_doctor_names_a_refused_login_and_an_untrusted_certificate(
    desk, make_web, make_smtp, mail_handler, certificate
):
    smtp = make_smtp(tls_context=certificate.context).start()
    mail_handler(smtp, types="Mail", ca_file=certificate.path, username="desk", password="hush")
    desk.handler("partner", kind="http", url=make_web(certificate).url)

    report = desk.walpost.run("doctor", expect=1).stdout

    assert "check username and password" in report
    assert "ca_file" in report
    assert "hush" not in report

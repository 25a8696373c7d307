"""`reprocess` and handlers whose effect leaves the database."""

SINCE = ("--since", "2000-01-01T00:00:00Z")


def test_webhooks_and_mail_go_again_only_with_resend(desk, web, smtp, mail_handler):
    mail_handler(smtp, types="Mail")
    desk.handler(kind="http", url=web.url)
    mail, hook = desk.add(type="Mail"), desk.add()
    desk.process()

    desk.walpost.run("reprocess", *SINCE, expect=None)
    desk.process()
    assert (len(web.requests), len(smtp.mails)) == (1, 1)

    desk.walpost.run("reprocess", *SINCE, "--resend")
    desk.process()
    assert [request.headers["webhook-id"] for request in web.requests] == [hook] * 2
    assert [each.message["Message-ID"] for each in smtp.mails] == [f"<{mail}@example.com>"] * 2

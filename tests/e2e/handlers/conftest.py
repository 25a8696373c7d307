import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from support.receivers import Certificate, MailServer, WebServer
from support.wait import wait_until

PROCESS = ("inbox", "--only", "process")


class Desk:
    """An inbox that the test fills itself, and a walpost that only runs handlers on it."""

    def __init__(self, db, walpost):
        self.db = db
        self.walpost = walpost

    def handler(self, name="out", **options):
        """Adds a handler, or changes its options."""
        is_first = not any(section.startswith("handler") for section in self.walpost.config)
        self.walpost.configure({f"handler {name}": options})
        if is_first:
            self.walpost.run("init")

    def add(self, payload="{}", type="Created", key=None, headers=None):
        """Inserts an event and returns its token. A payload that is no string becomes JSON."""
        text = payload if isinstance(payload, str) else json.dumps(payload)
        return self.db.value(
            """INSERT INTO inbox (idempotent_token, type, payload, key, headers)
               VALUES (gen_random_uuid(), %s, %s, %s, %s) RETURNING idempotent_token::text""",
            [type, text, key, headers and json.dumps(headers)],
        )

    def process(self, **options):
        """Gives each event that is due one attempt."""
        return self.walpost.run(*PROCESS, "--until", "idle", **options)

    def start(self):
        return self.walpost.start(*PROCESS)

    def retry_now(self):
        self.db.sql("UPDATE inbox SET retry_at = now() WHERE retry_at IS NOT NULL")
        return self.process()

    def row(self, token):
        [(state, error, wait_s)] = self.db.sql(
            """SELECT CASE WHEN is_processed THEN 'done' WHEN dead_at IS NOT NULL THEN 'dead'
                           WHEN last_error IS NOT NULL THEN 'retrying' ELSE 'pending' END,
                      last_error, extract(epoch FROM retry_at - now())
               FROM inbox WHERE idempotent_token = %s""",
            [token],
        )
        return SimpleNamespace(state=state, error=error, wait_s=wait_s)

    def wait_for(self, token, state):
        wait_until(lambda: self.row(token).state == state, f"the event to be {state}")
        return self.row(token)


@pytest.fixture
def desk(db, make_walpost):
    """Retries wait so long that only retry_now() brings one on."""
    return Desk(db, make_walpost(db, inbox={"retry_delay": "1h", "retry_max_delay": "1h"}))


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("certificate"))


@pytest.fixture
def make_web(cleanup):
    return lambda *args: cleanup.enter_context(closing(WebServer(*args)))


@pytest.fixture
def web(make_web):
    return make_web()


@pytest.fixture
def make_smtp(cleanup):
    """Makes mail servers, without starting them."""
    return lambda **options: cleanup.enter_context(closing(MailServer(**options)))


@pytest.fixture
def smtp(make_smtp):
    return make_smtp().start()


@pytest.fixture
def mail_handler(desk):
    """mail_handler(server, **options) adds an smtp handler that is complete without options."""
    usual = {"from": "desk@example.com", "to": "ann@example.com", "subject": "Hi", "body": "Hello"}
    return lambda server, **options: desk.handler(
        "mail", **({"kind": "smtp", "url": server.url} | usual | options)
    )

from contextlib import closing

import pytest

from support.inbox import define_handler
from support.receivers import WebServer


@pytest.fixture
def make_inbox(make_walpost):
    """make_inbox(db, kafka, topic, max_attempts=3): set up, with `on_event` handling every type."""

    def make(db, kafka=None, topic=None, **options):
        inbox = {"topics": topic, "group": topic, "retry_delay": "10ms", "lease": "2s"} | options
        walpost = make_walpost(db, kafka, inbox=inbox)
        walpost.run("init")
        define_handler(db)
        return walpost.configure({"handler all": {"function": "on_event"}})

    return make


@pytest.fixture
def processor(make_inbox, db):
    """For tests that insert inbox rows themselves."""
    return make_inbox(db)


@pytest.fixture
def inbox(make_inbox, db, kafka, topic):
    return make_inbox(db, kafka, topic)


@pytest.fixture
def web(processor, cleanup):
    """The receiver of every event of type Counted. Other types go to the SQL handler."""
    server = cleanup.enter_context(closing(WebServer()))
    hook = {"kind": "http", "types": "Counted", "url": server.url, "timeout": "10m"}
    processor.configure({"handler all": {"types": "Sql"}, "handler web": hook})
    return server

import pytest

from support.events import insert_event
from support.slots import wait_until_free


@pytest.fixture
def begin(topic):
    """begin(walpost, db): sets the relay up and has it publish event 0, then leaves it stopped."""

    def run(walpost, db):
        walpost.run("init")
        insert_event(db, topic, "0")
        walpost.run("relay", "--until", "now")
        wait_until_free(db)

    return run

import pytest


@pytest.fixture
def relay_all(walpost, kafka):
    """relay_all(topic): relays what has been committed, then returns the topic's records."""

    def run(topic):
        walpost.run("relay", "--until", "now")
        return kafka.read(topic)

    return run

from contextlib import closing

import pytest

from support.registry import Registry


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with closing(Registry(tmp_path_factory.mktemp("registry"))) as server:
        yield server.wait_ready()


@pytest.fixture
def walpost(walpost, registry, topic):
    """A relay and an inbox on `topic`, with the registry. `init` has been run."""
    walpost.configure(registry={"url": registry.url}, inbox={"topics": topic, "group": topic})
    walpost.configure(outbox={"table": "outbox"}).run("init")
    return walpost

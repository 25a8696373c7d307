"""Fixtures for every test. The classes behind them are in support/.

TEST_BINARY          the walpost to test (default build/dev/walpost)
TEST_RELEASE_BINARY  the one whose memory is measured (default build/release/walpost)
TEST_TSAN_BINARY     the one with ThreadSanitizer (default build/tsan/walpost)
TEST_KAFKA           host:port of a running broker to use instead of starting one
TEST_POSTGRES_BIN    the folder of another PostgreSQL's initdb and pg_ctl
"""

import itertools
import os
from contextlib import ExitStack, closing

import pytest

from support.kafka import Kafka, KafkaClient
from support.net import HOST, free_port
from support.platforms import PLATFORMS, Platform, lacks_plugin
from support.postgres import Postgres
from support.walpost import Walpost

WALPOSTS = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_sessionstart(session):
    # Parallel workers start after this, and inherit the broker's address.
    if session.config.getoption("numprocesses", None):
        shared_broker_address(session.config)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("core"):
        metafunc.parametrize("platform", PLATFORMS, indirect=True)


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if lacks_plugin(parameters.get("platform"), parameters.get("plugin")):
            return True
        return item.get_closest_marker("slow") and not config.getoption("slow")

    config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
    items[:] = [item for item in items if not is_left_out(item)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    # After its teardown, the logs of a test that had passed are gone.
    if report.failed and report.when != "teardown":
        for walpost in item.stash.get(WALPOSTS, []):
            report.sections.append(("walpost", walpost.report()))
    return fail_if_skipped_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


def fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skipped test is a failure in CI: {report.longrepr}"
    return report


def shared_broker_address(config):
    if not os.environ.get("TEST_KAFKA"):
        broker = Kafka()
        config.add_cleanup(broker.close)
        os.environ["TEST_KAFKA"] = broker.start().address
    return os.environ["TEST_KAFKA"]


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds after the test."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture(params=["wal2json", "pgoutput"])
def plugin(request):
    """Runs the test once for each plugin. The `walpost` fixture is configured to match."""
    return request.param


@pytest.fixture
def platform(request, tmp_path):
    """The binary and the PostgreSQL that the test gets. Only `core` tests have a choice."""
    return Platform.named(getattr(request, "param", "system"), tmp_path)


@pytest.fixture(scope="session")
def postgres():
    """The server that this worker's tests share. Never stop it or change its settings."""
    with closing(Postgres()) as server:
        yield server.start()


@pytest.fixture
def make_postgres(cleanup, platform):
    """Starts private servers. Takes the arguments of Postgres."""

    def make(settings=None, bin_dir=platform.postgres_bin, **options):
        return cleanup.enter_context(closing(Postgres(settings, bin_dir, **options))).start()

    return make


@pytest.fixture
def db(request, postgres, platform):
    """A new, empty database."""
    server = request.getfixturevalue("make_postgres")() if platform.postgres_bin else postgres
    database = server.create_database()
    yield database
    database.drop()


@pytest.fixture(scope="session")
def shared_kafka(pytestconfig):
    return KafkaClient(shared_broker_address(pytestconfig))


@pytest.fixture
def kafka(shared_kafka):
    """A client of the broker that all tests share. Its topics are deleted after the test."""
    yield shared_kafka
    shared_kafka.delete_topics()


@pytest.fixture
def make_kafka(cleanup):
    """Starts private brokers. Takes the arguments of Kafka."""
    return lambda *args, **kw: cleanup.enter_context(closing(Kafka(*args, **kw))).start()


@pytest.fixture
def topic(kafka):
    """The name of a new topic with one partition."""
    return kafka.create_topic()


@pytest.fixture
def make_walpost(request, tmp_path, platform):
    """make_walpost(db, kafka, relay={...}): a Walpost for that database and broker.

    `kafka` is anything with an `address`. Without one, the broker is a closed loopback port.
    """
    numbers = itertools.count()
    made = request.node.stash.setdefault(WALPOSTS, [])

    def make(db=None, kafka=None, binary=platform.binary, **sections):
        walpost = Walpost(tmp_path / f"walpost{next(numbers)}", binary=binary)
        walpost.configure(
            postgres={"url": db.url if db else f"postgresql://{HOST}:{free_port()}/none"},
            kafka={"bootstrap.servers": kafka.address if kafka else f"{HOST}:{free_port()}"},
        )
        if "plugin" in request.fixturenames:
            walpost.configure(relay={"plugin": request.getfixturevalue("plugin")})
        made.append(stack.enter_context(closing(walpost)))
        return walpost.configure(sections)

    with ExitStack() as stack:
        yield make


@pytest.fixture
def walpost(db, kafka, make_walpost):
    """A Walpost for `db` and the shared broker. `init` has not been run."""
    return make_walpost(db, kafka)

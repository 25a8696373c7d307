"""TLS, SASL and ACLs. A forbidden topic parks its events; a bad login parks nothing."""

from contextlib import closing

import pytest

from support.events import insert_event, insert_numbered, numbers, pending_count
from support.letters import listed, parked_ids
from support.librdkafka import system_version
from support.monitor import Monitored
from support.secure_kafka import PASSWORD, SecureKafka
from support.wait import wait_until


@pytest.fixture(scope="module")
def broker():
    with closing(SecureKafka()) as secure:
        yield secure.start()


@pytest.fixture
def kafka(broker):
    return broker.client


@pytest.fixture
def walpost(make_walpost, db, broker):
    walpost = make_walpost(db, relay={"topic_wait": "0s", "stop_timeout": "100ms"})
    walpost.run("init")
    return walpost


@pytest.mark.parametrize("login", [SecureKafka.sasl_login, SecureKafka.certificate_login])
def test_events_flow_with_only_the_write_permission(walpost, db, broker, kafka, topic, login):
    insert_numbered(db, topic, 100)

    walpost.configure(kafka=login(broker)).run("relay", "--until", "now")

    assert numbers(kafka.read(topic)) == [*range(100)]


def test_scram_works_or_names_the_librdkafka_that_it_needs(walpost, db, broker, topic, librdkafka):
    insert_event(db, topic)

    relay = walpost.configure(kafka=broker.sasl_login("SCRAM-SHA-512")).start("relay")

    needs_newer = "needs librdkafka 2.6.1 or later"
    wait_until(lambda: pending_count(db) == 0 or needs_newer in relay.log, "a login or the hint")
    assert (needs_newer in relay.stop().log) == (
        librdkafka == "system" and system_version() < (2, 6, 1)
    )
    assert parked_ids(db) == []


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"sasl.password": "hunter2"}, "sasl.password"),
        ({"sasl.mechanism": "SCRAM-SHA-256"}, "mechanism"),
        ({"ssl.ca.location": None}, "ssl.ca.location"),
        ({"security.protocol": "PLAINTEXT"}, "security.protocol"),
    ],
    ids=["password", "mechanism", "unknown certificate", "no TLS"],
)
def test_bad_login_is_named_and_parks_nothing(walpost, db, broker, kafka, topic, mistake, words):
    insert_numbered(db, topic, 10)
    options = {"kafka": broker.sasl_login() | mistake, "log": {"level": "debug"}}
    relay = Monitored(walpost.configure(options), "relay")

    relay.process.wait_for_log(f"kafka is (still )?down.*{words}")
    relay.wait_for_metric('walpost_retries_total{part="kafka"}', lambda tries: tries >= 2)

    log = relay.process.stop().log
    assert PASSWORD not in log
    assert "hunter2" not in log
    assert (parked_ids(db), pending_count(db)) == ([], 10)
    walpost.configure(kafka=broker.sasl_login()).run("relay", "--until", "now")
    assert numbers(kafka.read(topic)) == [*range(10)]


@pytest.mark.parametrize("operation", ["WRITE", "ALL"])
def test_forbidden_topic_parks_only_its_own_events(walpost, db, broker, kafka, topic, operation):
    """Where only writing is denied, the topic looks fine until a record is sent."""
    forbidden = kafka.create_topic(partitions=3)
    lift = broker.deny(forbidden, operation)
    for first in range(0, 300, 100):
        insert_numbered(db, topic, 100, first)
        insert_numbered(db, forbidden, 100, first, keys=1)

    walpost.configure(kafka=broker.sasl_login(), relay={"topic_wait": "500ms"})
    walpost.run("relay", "--until", "now")

    assert [*dict.fromkeys(numbers(kafka.read(topic)))] == [*range(300)]
    letters = listed(walpost)
    assert len(letters) == 300
    assert all(each["topic"] == forbidden and "forbidden" in each["reason"] for each in letters)
    lift()
    walpost.configure(relay={"topic_wait": "1m"}).run("dead", "retry", "--all")
    assert numbers(kafka.read(forbidden)) == [*range(300)]


def test_permission_that_returns_within_topic_wait_parks_nothing(walpost, db, broker, kafka, topic):
    relay = walpost.configure(kafka=broker.sasl_login(), relay={"topic_wait": "10m"}).start("relay")
    insert_numbered(db, topic, 10)
    kafka.wait_for_count(topic, 10)
    lift = broker.deny(topic, "WRITE")
    insert_numbered(db, topic, 1000, first=10)
    relay.wait_for_log("waiting up to 10m.*forbidden")

    lift()

    assert numbers(kafka.read(topic, at_least=1010)) == [*range(1010)]
    relay.stop()
    assert parked_ids(db) == []


@pytest.mark.parametrize("option", ["sasl.password_file", "ssl.ca.location"])
def test_changed_file_is_read_again_by_both_halves(
    walpost, db, broker, kafka, topic, tmp_path, option
):
    wrong, right = {
        "sasl.password_file": ("hunter2", PASSWORD),
        "ssl.ca.location": (broker.client_certificate.read_text(), broker.ca.read_text()),
    }[option]
    file = tmp_path / "rotated"
    file.write_text(wrong)
    login = broker.sasl_login() | {option.removesuffix("_file"): None} | {option: file}
    broker.allow_reading(topic)
    walpost.configure(inbox={"topics": topic, "group": topic}).run("init")
    insert_numbered(db, topic, 10)
    relay = walpost.configure(kafka=login).start("relay")
    inbox = walpost.start("inbox", "--only", "consume")
    relay.wait_for_log("kafka is down")
    inbox.wait_for_log("consumer is down")

    file.write_text(right)

    wait_until(lambda: db.value("SELECT count(*) FROM inbox") == 10, "the events")
    assert PASSWORD not in relay.stop().log + inbox.stop().log


def test_exactly_once_waits_for_its_rights_and_parks_only_a_forbidden_topic(
    walpost, db, broker, kafka, topic
):
    forbidden, positions = kafka.create_topic(), kafka.create_topic()
    broker.deny(forbidden, "WRITE")
    broker.allow_reading(positions)
    insert_numbered(db, topic, 10)
    refused = insert_event(db, forbidden)
    insert_numbered(db, topic, 10, first=10)
    options = {"delivery": "exactly_once", "position_topic": positions}
    relay = walpost.configure(kafka=broker.sasl_login(), relay=options).start("relay")
    relay.wait_for_log("Write permission on transactional id")

    broker.allow_transactions()

    assert wait_until(lambda: parked_ids(db), "the dead letter") == [refused]
    wait_until(lambda: len(kafka.read(topic)) >= 20, "its neighbours")
    assert numbers(kafka.read(topic)) == [*range(20)]

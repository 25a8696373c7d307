"""Each check of the broker, its topics and remote handlers: break, see, fix, pass."""

import socket
import uuid
from contextlib import closing

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink

from support.brokers import add_listener
from support.doctor import Doctor
from support.events import insert_event
from support.kafka import Kafka, KafkaClient
from support.net import HOST, free_port


@pytest.fixture
def doctor(walpost, db):
    walpost.run("init")
    return Doctor(walpost, db)


def test_missing_topic(doctor, db, kafka):
    name = f"t{uuid.uuid4().hex}"
    insert_event(db, name)
    doctor.cures("FAIL", "topic", f"{name} does not exist")
    kafka.admin.delete_topics([name])[name].result()


def test_topics_of_the_configuration_are_checked_with_no_row(doctor):
    doctor.walpost.configure(outbox={"topic": "absent.out"}, inbox={"topics": "absent.in"})
    doctor.walpost.configure(inbox={"group": "group"})
    failures = [each.text.split()[0] for each in doctor.findings() if each[:2] == ("FAIL", "topic")]
    assert failures == ["absent.out", "absent.in"]


def test_illegal_topic_name_is_never_put_into_a_command(doctor, db):
    insert_event(db, "a; rm -r b\nok    forged")
    assert doctor.sees("FAIL", "topic", "no legal name").commands == []
    assert "forged" not in [finding.check for finding in doctor.findings()]


def test_size_limit_and_compaction(doctor, db, kafka):
    topic = kafka.create_topic(config={"max.message.bytes": 2000})
    insert_event(db, topic, "x" * 5000)
    doctor.cures("FAIL", "topic", "takes records up to")
    doctor.walpost.run("relay", "--until", "now")
    assert kafka.count(topic) == 1

    db.sql("DELETE FROM outbox")
    insert_event(db, kafka.create_topic(config={"cleanup.policy": "compact"}), key=None)
    doctor.cures("FAIL", "topic", "is compacted")


def test_more_in_sync_replicas_than_there_are(doctor, db, kafka):
    insert_event(db, kafka.create_topic(config={"min.insync.replicas": 2}))
    doctor.cures("warn", "topic", "min.insync.replicas = 2")


@pytest.mark.slow
def test_replicas_of_a_cluster(doctor, db, cleanup):
    nodes = [cleanup.enter_context(closing(node)) for node in Kafka.cluster(3)]
    for node in nodes:
        node.launch()
    for node in nodes:
        node.wait_ready()
    client = KafkaClient(nodes[0].address)
    doctor.walpost.configure(kafka={"bootstrap.servers": nodes[0].address})
    insert_event(db, client.create_topic(replicas=3))
    doctor.cures("warn", "topic", "only one broker has")

    insert_event(db, strict := client.create_topic(replicas=3, config={"min.insync.replicas": 3}))
    nodes[2].stop()
    assert "bring back" in doctor.sees("FAIL", "topic", "2 replicas in sync").fix
    nodes[2].start()
    doctor.sees("ok", "topic", strict)


def test_broker_login(doctor, db, cleanup):
    broker = cleanup.enter_context(closing(Kafka()))
    address = add_listener(broker, "LOGIN", "SASL_PLAINTEXT")
    broker.properties |= {
        "auto.create.topics.enable": "true",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.login.plain.sasl.jaas.config": (
            'org.apache.kafka.common.security.plain.PlainLoginModule required user_relay="right";'
        ),
    }
    broker.start()
    login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
    doctor.walpost.configure(kafka=login | {"bootstrap.servers": address, "sasl.username": "relay"})
    doctor.walpost.configure(kafka={"sasl.password": "wrong-secret"})
    finding = doctor.sees("FAIL", "kafka", "uthentication")
    assert "sasl.password" in finding.fix
    assert "wrong-secret" not in str(finding)

    doctor.walpost.configure(kafka={"sasl.password": "right"})
    insert_event(db, "made-on-demand")
    doctor.sees("warn", "topic", "will be made with the brokers' defaults")
    doctor.is_content()
    assert "made-on-demand" not in KafkaClient(broker.address).admin.list_topics().topics


def test_webhook_that_takes_no_connection(walpost, db):
    port = free_port()
    hook = {"types": "*", "kind": "http", "url": f"http://{HOST}:{port}/hook"}
    walpost.configure({"handler partner": hook | {"secret": "whsec_" + "A" * 32}}).run("init")
    doctor = Doctor(walpost, db)
    doctor.sees("FAIL", "handler", "[handler partner]")
    with socket.create_server((HOST, port)):
        doctor.sees("ok", "handler", "[handler partner]")


def test_mail_server_without_starttls(walpost, db, cleanup):
    server = Controller(Sink(), hostname=HOST, port=free_port())
    server.start()
    cleanup.callback(server.stop)
    mail = {"types": "*", "kind": "smtp", "url": f"smtp://{HOST}:{server.port}"}
    letter = {"from": "a@example.com", "to": "b@example.com", "subject": "Hi", "body": "Hello"}
    walpost.configure({"handler mail": mail | letter | {"starttls": "required"}}).run("init")
    doctor = Doctor(walpost, db)
    assert "starttls = off" in doctor.sees("FAIL", "handler", "[handler mail]").fix
    walpost.configure({"handler mail": {"starttls": "off"}})
    doctor.sees("ok", "handler", "[handler mail]")

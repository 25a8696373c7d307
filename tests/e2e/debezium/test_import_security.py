"""An imported configuration logs in to a database and a broker that demand TLS and passwords."""

import json
import shutil
import subprocess
from contextlib import closing

from support.debezium import STRING, connector_config
from support.kafka import Kafka, KafkaClient
from support.net import HOST, free_port
from support.postgres import Postgres

LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
TABLE = """
    CREATE ROLE relay SUPERUSER LOGIN PASSWORD 'db secret';
    CREATE TABLE outbox (id uuid PRIMARY KEY, aggregatetype text, aggregateid text, payload jsonb);
    INSERT INTO outbox VALUES (gen_random_uuid(), 'order', 'k', '1')
"""


def make_certificate(folder):
    """One identity serves both servers and the client.

    The client's is PEM: librdkafka 2.0 leaks when it reads PKCS #12, which fails a sanitizer.
    """
    for command in (
        "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
        f" -addext subjectAltName=IP:{HOST}",
        "pkcs12 -export -inkey key.pem -in cert.pem -out store.p12 -passout pass:store_secret",
        "pkcs12 -in store.p12 -passin pass:store_secret -out store.pem -passout pass:store_secret",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)


def guarded_database(folder, cleanup):
    server = cleanup.enter_context(closing(Postgres({"ssl": "on"})))
    for source, name in (("cert.pem", "server.crt"), ("key.pem", "server.key")):
        server.own(shutil.copy(folder / source, server.data_dir / name))
    server.prepend_hba(f"hostssl all relay {HOST}/32 scram-sha-256", "host all relay all reject")
    return server.start().create_database()


def guarded_broker(folder, address, cleanup):
    broker = cleanup.enter_context(closing(Kafka()))
    broker.properties["listeners"] += f",SASL_SSL://{address}"
    broker.properties |= {
        "listener.security.protocol.map": (
            "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL"
        ),
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{LOGIN} user_relay="kafka secret";',
        "listener.name.sasl_ssl.ssl.client.auth": "required",
        "ssl.keystore.location": folder / "store.p12",
        "ssl.keystore.password": "store_secret",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "cert.pem",
    }
    return KafkaClient(broker.start().address)


def test_secrets_stay_references_and_the_result_runs(cleanup, make_walpost, tmp_path):
    make_certificate(tmp_path)
    db = guarded_database(tmp_path, cleanup)
    db.sql(TABLE)
    guarded = f"{HOST}:{free_port()}"
    kafka = guarded_broker(tmp_path, guarded, cleanup)
    topic = kafka.create_topic("outbox.event.order")
    secrets = tmp_path / "secrets.properties"
    secrets.write_text("user = relay\r\npassword = db secret\r\n")
    env = {"LOGIN": f'{LOGIN} username="relay" password="kafka secret";', "STORE": "store_secret"}
    connector = connector_config(db, db.name) | {
        "database.user": f"${{file:{secrets}:user}}",
        "database.password": f"${{file:{secrets}:password}}",
        "database.sslmode": "verify-full",
        "database.sslrootcert": str(tmp_path / "cert.pem"),
    }
    worker = {
        "bootstrap.servers": guarded,
        "key.converter": STRING,
        "producer.security.protocol": "SASL_SSL",
        "producer.sasl.mechanism": "PLAIN",
        "producer.sasl.jaas.config": "${env:LOGIN}",
        "producer.ssl.truststore.type": "PEM",
        "producer.ssl.truststore.location": tmp_path / "cert.pem",
        "producer.ssl.keystore.type": "PEM",
        "producer.ssl.keystore.location": tmp_path / "store.pem",
        "producer.ssl.key.password": "${env:STORE}",
    }
    files = tmp_path / "connector.json", tmp_path / "worker.properties"
    files[0].write_text(json.dumps(connector))
    files[1].write_text("".join(f"{key}={value}\n" for key, value in worker.items()))
    walpost, config = make_walpost(), tmp_path / "walpost.ini"

    config.write_text(walpost.run("import-debezium", *files, config=None, env=env).stdout)

    for secret in ("db secret", "kafka secret", "store_secret"):
        assert secret not in config.read_text()
    walpost.run("init", config=config, env=env)
    walpost.run("relay", "--until", "now", config=config, env=env)
    assert [record.key for record in kafka.read(topic)] == [b"k"]
    secrets.write_text("user = relay\n")
    assert 'has no key "password"' in walpost.run("init", config=config, env=env, expect=2).log

"""`walpost import-debezium` on Strimzi's resources and on Debezium Server's properties."""

import json

import pytest
import yaml

from support.debezium import STRING
from support.debezium_import import CONNECTOR, WORKER, options, properties

SERIALIZER = "org.apache.kafka.common.serialization.StringSerializer"
CONFIG = {key: value for key, value in CONNECTOR.items() if key != "connector.class"}


def resource(kind, **spec):
    return {
        "apiVersion": "kafka.strimzi.io/v1beta2",
        "kind": kind,
        "metadata": {"name": "outbox"},
        "spec": spec,
    }


KAFKA_CONNECTOR = resource(
    "KafkaConnector", tasksMax=1, config=CONFIG, **{"class": CONNECTOR["connector.class"]}
)
KAFKA_CONNECT = resource(
    "KafkaConnect", bootstrapServers="broker:9092", config={"key.converter": STRING}
)
SERVER = {
    f"debezium.{'' if key.startswith('transforms') else 'source.'}{key}": value
    for key, value in CONNECTOR.items()
} | {
    "debezium.transforms.route.route.topic.replacement": "$${routedByValue}.events",
    "debezium.source.offset.storage.file.filename": "data/offsets.dat",
    "debezium.sink.type": "kafka",
    "debezium.sink.kafka.producer.bootstrap.servers": "broker:9092",
    "debezium.sink.kafka.producer.key.serializer": SERIALIZER,
    "debezium.format.key": "simplestring",
    "quarkus.log.console.json": False,
}


@pytest.fixture
def import_file(make_walpost, tmp_path):
    walpost = make_walpost()

    def run(text, expect=0):
        (tmp_path / "file").write_bytes(text.encode())
        return walpost.run("import-debezium", tmp_path / "file", config=None, expect=expect)

    return run


def test_strimzi_resources_import_as_connects_files_do(run_import, import_file):
    wanted = options(run_import())
    connector, worker = yaml.dump(KAFKA_CONNECTOR), yaml.dump(KAFKA_CONNECT)
    assert options(run_import(connector)) == wanted
    assert options(run_import(connector, worker)) == wanted
    listed = {"apiVersion": "v1", "kind": "List", "items": [KAFKA_CONNECTOR, KAFKA_CONNECT]}
    together = f"# shop\n---\n{worker}---\nkind: Secret\n---\n{connector}---\n"
    for text in (together, "\ufeff" + together.replace("\n", "\r\n"), json.dumps(listed)):
        assert options(import_file(text)) == wanted


def test_strimzi_login_becomes_variables(run_import):
    worker = resource(
        "KafkaConnect",
        bootstrapServers="broker:9093",
        tls={"trustedCertificates": [{"secretName": "ca", "certificate": "ca.crt"}]},
        authentication={
            "type": "scram-sha-512",
            "username": "relay",
            "passwordSecret": {"secretName": "relay", "password": "password"},
        },
    )
    imported = run_import({}, yaml.dump(worker))
    assert {k: v for k, v in options(imported).items() if k.startswith("kafka.")} == {
        "kafka.bootstrap.servers": "broker:9093",
        "kafka.security.protocol": "SASL_SSL",
        "kafka.sasl.mechanism": "SCRAM-SHA-512",
        "kafka.sasl.username": "relay",
        "kafka.sasl.password": "${env:SECRETS_RELAY_PASSWORD}",
        "kafka.ssl.ca.pem": "${env:SECRETS_CA_CA_CRT}",
    }
    assert "SECRETS_RELAY_PASSWORD to the value of ${secrets:relay:password}" in imported.log


def test_server_imports_as_connects_files_do(run_import, import_file):
    wanted = options(run_import({}, WORKER | {"header.converter": "JsonConverter"}))
    imported = import_file(properties(SERVER))
    assert options(imported) == wanted
    assert imported.log == ""


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {"debezium.format.schemas.enable": False, "debezium.format.value.schemas.enable": True},
            {"debezium.header_converter": "json", "debezium.value_converter": "json_schema"},
        ),
        (
            {"debezium.source.value.converter.schemas.enable": False},
            {"debezium.value_converter": "json"},
        ),
        (
            {"debezium.source.database.password": "${DB_PASSWORD:postgres}"},
            {"postgres.password": "${env:DB_PASSWORD}"},
        ),
        (
            {"debezium.source.table.include.list": "${app}.${OUTBOX_NAME:events}", "app": "shop"},
            {"outbox.table": "shop.events"},
        ),
        (
            {
                "%prod.debezium.source.topic.prefix": "live",
                "%dev.debezium.source.topic.prefix": "dev",
            },
            {"debezium.topic_prefix": "live"},
        ),
        (
            {"debezium.transforms.route.route.topic.replacement": r"a.\${routedByValue}"},
            {"debezium.route_replacement": "a.${routedByValue}"},
        ),
    ],
)
def test_server_setting_becomes_option(import_file, settings, expected):
    imported = options(import_file(properties(SERVER | settings)))
    assert {name: imported.get(name) for name in expected} == expected


START = "kind: KafkaConnector\nspec:\n  config:\n"
ALIASES = "".join(f"    k{n}: *long\n" for n in range(99))
REFUSED = {
    'sink is "redis", not Kafka': properties(SERVER | {"debezium.sink.type": "redis"}),
    "debezium.format.value: ": properties(SERVER | {"debezium.format.value": "cloudevents"}),
    "go deeper than 5 levels": properties(SERVER | {"a": "${a}${a}"}),
    "several KafkaConnector": yaml.dump_all([KAFKA_CONNECTOR] * 2),
    "no resource of kind KafkaConnector": "apiVersion: v1\nkind: ConfigMap\n",
    "no connector.class": yaml.dump(KAFKA_CONNECT),
    "not valid YAML in line 3": "kind: KafkaConnector\nspec:\n\tclass: a\n",
    '"a" in line 4 is not a string': START + "    a: {{ .Values.a }}\n",
    "nested deeper than 50": "kind: " + "[" * 500_000,
    "more than 20000": "kind: [" + "a," * 30_000 + "]",
    "aliases expand": f"{START}    k: &long {'x' * 99_999}\n{ALIASES}",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_file_is_refused_with_the_cause(import_file, cause):
    assert cause in import_file(REFUSED[cause], expect=2).log

"""`walpost import-debezium` on registry converters, logins by token and exactly-once settings."""

import json
from contextlib import closing

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from support.debezium import connector_config
from support.debezium_import import options
from support.registry import Registry

AVRO = "io.confluent.connect.avro.AvroConverter"
COLUMNS = "id int PRIMARY KEY, aggregatetype text, aggregateid text, payload text"
MSK = "software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler"
EXPAND = {"transforms.route.table.expand.json.payload": True}
OAUTH = {
    "security.protocol": "SASL_SSL",
    "sasl.mechanism": "OAUTHBEARER",
    "sasl.oauthbearer.token.endpoint.url": "https://login.example.com/token",
}
OIDC = {
    "sasl.mechanism": "OAUTHBEARER",
    "sasl.oauthbearer.method": "oidc",
    "sasl.oauthbearer.token.endpoint.url": "https://login.example.com/token",
    "sasl.oauthbearer.client.id": "relay",
    "sasl.oauthbearer.client.secret": "s",
}
ORDER = {
    "type": "record",
    "name": "Order",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "note", "type": ["null", "string"], "default": None},
    ],
}


def converter(part, name=AVRO, url="http://registry:8081", **settings):
    more = {f"{part}.converter.{key.replace('_', '.')}": value for key, value in settings.items()}
    return {f"{part}.converter": name, f"{part}.converter.schema.registry.url": url} | more


def section(imported, name):
    return {
        key.partition(".")[2]: value
        for key, value in options(imported).items()
        if key.startswith(f"{name}.")
    }


def test_avro_records_equal_those_of_confluents_serializer(
    db, kafka, make_walpost, tmp_path, cleanup
):
    registry = cleanup.enter_context(closing(Registry(tmp_path))).wait_ready()
    client = SchemaRegistryClient({"url": registry.url})
    payload = '{"id": 7, "note": null}'
    text = ["null", "string"]
    for table, schema, value in (
        ("plain", text, payload),
        ("expanded", ORDER, {"id": 7, "note": None}),
    ):
        topic = kafka.create_topic()
        registry.register(f"{topic}-key", text)
        registry.register(f"{topic}-value", schema)
        db.sql(f"CREATE TABLE {table} ({COLUMNS})")
        db.sql(f"INSERT INTO {table} VALUES (1, 'order', 'ann', %s)", [payload])
        config = connector_config(db, f"{db.name}_{table}", f"public.{table}")
        config |= converter("key", url=registry.url)
        config |= converter("value", url=registry.url, use_latest_version=table == "expanded")
        config["transforms.outbox.table.expand.json.payload"] = table == "expanded"
        config["transforms.outbox.route.topic.replacement"] = topic
        config["producer.override.bootstrap.servers"] = kafka.address
        walpost, ini = make_walpost(), tmp_path / "imported.ini"
        ini.write_text(json.dumps(config))
        ini.write_text(walpost.run("import-debezium", ini, config=None).stdout)
        walpost.run("init", config=ini)
        walpost.run("relay", "--until", "now", config=ini)

        def serialized(part, schema, datum, topic=topic):
            latest = {"auto.register.schemas": False, "use.latest.version": True}
            serializer = AvroSerializer(client, json.dumps(schema), conf=latest)
            return serializer(datum, SerializationContext(topic, part))

        [record] = kafka.read(topic)
        assert record.key == serialized("key", text, "ann")
        assert record.value == serialized("value", schema, value)


@pytest.mark.parametrize(
    ("connector", "expected"),
    [
        (converter("key"), {"key_format": "avro", "value_format": "none"}),
        (
            converter(
                "value",
                "io.confluent.connect.json.JsonSchemaConverter",
                basic_auth_user_info="${env:USER}:a:b",
            ),
            {"value_format": "json_schema", "username": "${env:USER}", "password": "a:b"},
        ),
    ],
)
def test_registry_converter_becomes_the_registry_section(run_import, connector, expected):
    imported = run_import(connector)
    assert section(imported, "registry") == expected | {"url": "http://registry:8081"}
    assert "registers none" in imported.log


@pytest.mark.parametrize(
    ("connector", "advice"),
    [
        (converter("value") | EXPAND, "use.latest.version=true"),
        (
            converter("value")
            | {"transforms.route.table.fields.additional.placement": "a:envelope"},
            "in headers",
        ),
        (
            converter("value", value_subject_name_strategy="a.RecordNameStrategy"),
            "registry.subject",
        ),
        (converter("value", "io.confluent.connect.protobuf.ProtobufConverter"), "add a [registry]"),
        (
            converter("value", "io.apicurio.registry.utils.converter.AvroConverter"),
            "add a [registry]",
        ),
        (converter("value") | converter("key", url="http://other"), "the same registry.url"),
        ({"value.converter": AVRO}, "schema.registry.url: it is missing"),
    ],
)
def test_converter_whose_bytes_would_differ_says_what_to_set(run_import, connector, advice):
    assert advice in run_import(connector, expect=2).log


@pytest.mark.parametrize(
    ("connector", "worker", "delivery"),
    [
        ({"exactly.once.support": "required"}, {}, "exactly_once"),
        ({}, {"exactly.once.source.support": "enabled"}, "exactly_once"),
        ({"exactly.once.support": "requested"}, {"exactly.once.source.support": "preparing"}, None),
    ],
)
def test_exactly_once_follows_the_worker(run_import, connector, worker, delivery):
    assert options(run_import(connector, worker)).get("relay.delivery") == delivery


@pytest.mark.parametrize(
    ("worker", "expected"),
    [
        (
            {
                "sasl.jaas.config": 'M required clientId="relay" clientSecret="s" scope="a b"'
                ' extension_logicalCluster="c" extension_identityPoolId="p";'
            },
            OIDC
            | {
                "sasl.oauthbearer.scope": "a b",
                "sasl.oauthbearer.extensions": "logicalCluster=c,identityPoolId=p",
            },
        ),
        ({"sasl.jaas.config": 'M required oauth.client.id="relay" oauth.client.secret="s";'}, OIDC),
        (
            {
                "sasl.oauthbearer.client.credentials.client.id": "relay",
                "sasl.oauthbearer.client.credentials.client.secret": "s",
            },
            OIDC,
        ),
        (
            {"sasl.oauthbearer.token.endpoint.url": "file:///run/token"},
            {"sasl.mechanism": "OAUTHBEARER", "token_file": "/run/token"},
        ),
        ({"sasl.mechanism": "AWS_MSK_IAM"}, {"auth": "aws_iam"}),
        (
            {"sasl.login.callback.handler.class": MSK},
            {"auth": "aws_iam"},
        ),
    ],
)
def test_login_by_token_is_carried_over(run_import, worker, expected):
    kafka = section(run_import({}, OAUTH | worker), "kafka")
    assert kafka == expected | {"bootstrap.servers": "broker:9092", "security.protocol": "SASL_SSL"}

"""`walpost import-debezium` on files as people keep them."""

import configparser
import json

import pytest

from support.debezium import JSON, STRING

CONNECTOR = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "database.hostname": "db",
    "database.port": 5432,
    "database.user": "relay",
    "database.password": "pä ss;#\\",
    "database.dbname": "shop",
    "plugin.name": "pgoutput",
    "topic.prefix": "shop",
    "table.include.list": r"public\.outbox",
    "tombstones.on.delete": False,
    "transforms": "route",
    "transforms.route.type": "io.debezium.transforms.outbox.EventRouter",
    "transforms.route.route.topic.replacement": "${routedByValue}.events",
}
WORKER = {"bootstrap.servers": "broker:9092", "key.converter": STRING, "value.converter": JSON}
LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
SASL = {"producer.security.protocol": "SASL_SSL", "producer.sasl.mechanism": "PLAIN"}


def properties(settings, separator="="):
    values = {key: str(value).replace("\\", "\\\\") for key, value in settings.items()}
    return "".join(f"{key}{separator}{value}\n" for key, value in values.items())


def options(process):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(process.stdout)
    return {f"{name}.{key}": value for name in parser for key, value in parser[name].items()}


@pytest.fixture
def run_import(make_walpost, tmp_path):
    """Takes changes to CONNECTOR and WORKER, where None removes a setting, or a file's text."""
    walpost = make_walpost()

    def run(connector=None, worker=None, expect=0, env=None):
        files = [tmp_path / "connector", tmp_path / "worker"]
        for file, base, given in zip(files, (CONNECTOR, WORKER), (connector, worker), strict=True):
            if not isinstance(given, str):
                given = properties(
                    {k: v for k, v in (base | (given or {})).items() if v is not None}
                )
            file.write_bytes(given.encode())
        return walpost.run("import-debezium", *files, config=None, expect=expect, env=env)

    return run


def test_connector_is_carried_over(run_import):
    imported = run_import({"max.batch.size": 8192}, {"plugin.path": "/plugins"})
    assert options(imported) == {
        "postgres.url": "host=db port=5432 dbname=shop user=relay",
        "postgres.password": "pä ss;#\\",
        "kafka.bootstrap.servers": "broker:9092",
        "outbox.table": "public.outbox",
        "outbox.key_column": "aggregateid",
        "outbox.status_column": "",
        "relay.slot": "debezium",
        "relay.publication": "dbz_publication",
        "relay.plugin": "pgoutput",
        "relay.backfill": "all",
        "relay.after_publish": "keep",
        "relay.format": "debezium",
        "debezium.key_converter": "string",
        "debezium.value_converter": "json_schema",
        "debezium.topic_prefix": "shop",
        "debezium.route_replacement": "${routedByValue}.events",
    }
    ignored = imported.stdout.partition("# Ignored")[2]
    assert all(key in ignored for key in ("max.batch.size", "plugin.path", "tombstones.on.delete"))


def test_settings_without_effect_are_ignored(run_import):
    idle = {"converters": "", "database.sslfactory": "", "snapshot.query.mode": "select_all"}
    idle["internal.log.position.check.enable"] = False
    imported = run_import(idle)
    assert options(imported) == options(run_import())
    assert all(key in imported.stdout.partition("# Ignored")[2] for key in idle)


@pytest.mark.parametrize(
    ("name", "value"), [("slot.drop.on.stop", True), ("topic.creation.default.partitions", 6)]
)
def test_setting_that_matters_to_the_cut_over_draws_a_warning(run_import, name, value):
    imported = run_import({name: value})
    assert f"warning: {name}: " in imported.log
    assert name in imported.stdout.partition("[postgres]")[0]


def test_every_way_of_saving_it_reads_alike(run_import):
    forms = [
        json.dumps({"name": "outbox", "config": CONNECTOR, "tasks": []}, indent=2),
        "\n" + json.dumps(CONNECTOR | {"slot.name": None}, ensure_ascii=False),
        "# a comment\n\n"
        + properties(CONNECTOR, " : ").replace("outbox.Event", "outbox.\\\n  Event"),
    ]
    clean = run_import().stdout
    for form in forms:
        assert run_import(form).stdout == clean
        assert run_import("\ufeff" + form.replace("\n", "\r\n")).stdout == clean


@pytest.mark.parametrize(
    ("connector", "worker", "expected"),
    [
        ({"snapshot.mode": "NO_DATA"}, {}, {"relay.backfill": "none"}),
        ({"plugin.name": None}, {}, {"relay.slot": None, "relay.backfill": "none"}),
        (
            {"table.include.list": "^Shop.OutboxEvent$"},
            {},
            {"outbox.table": '"Shop"."OutboxEvent"'},
        ),
        ({"table.include.list": "SHOP.OUTBOX"}, {}, {"outbox.table": "shop.outbox"}),
        (
            {
                "table.include.list": "public.signals, a.b",
                "signal.data.collection": "public.signals",
            },
            {},
            {"outbox.table": "a.b"},
        ),
        (
            {"database.sslmode": "verify-full", "database.sslrootcert": "/it's/ca.pem"},
            {},
            {
                "postgres.url": "host=db port=5432 dbname=shop user=relay sslmode=verify-full"
                " sslrootcert='/it\\'s/ca.pem'"
            },
        ),
        (
            {"producer.override.sasl.jaas.config": f'{LOGIN} username="u" password="a\\"b";'},
            SASL | {"producer.sasl.jaas.config": f'{LOGIN} username="other" password="x";'},
            {
                "kafka.security.protocol": "SASL_SSL",
                "kafka.sasl.mechanism": "PLAIN",
                "kafka.sasl.username": "u",
                "kafka.sasl.password": 'a"b',
            },
        ),
        (
            {},
            {
                "security.protocol": "SSL",
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": "/ca.pem",
                "ssl.keystore.location": "/client.p12",
                "ssl.keystore.password": "${env:STORE}",
                "ssl.endpoint.identification.algorithm": "",
            },
            {
                "kafka.ssl.ca.location": "/ca.pem",
                "kafka.ssl.keystore.location": "/client.p12",
                "kafka.ssl.keystore.password": "${env:STORE}",
                "kafka.ssl.endpoint.identification.algorithm": "none",
            },
        ),
        (
            {"database.password": "${mounted:/run/secrets:db}"},
            {"config.providers.mounted.class": "org.apache.kafka.DirectoryConfigProvider"},
            {"postgres.password": "${file:/run/secrets/db}"},
        ),
    ],
)
def test_setting_becomes_option(run_import, connector, worker, expected):
    imported = options(run_import(connector, worker))
    assert {name: imported.get(name) for name in expected} == expected


REFUSED = {
    "value.converter": {"value.converter": "io.confluent.connect.avro.AvroConverter"},
    "transforms.mask.type": {"transforms": "route,mask", "transforms.mask.type": "a.MaskField"},
    "transforms": {"transforms": None},
    "transforms.route.route.topic.regex": {"transforms.route.route.topic.regex": "("},
    "transforms.route.table.field.event.schema.version": {
        "transforms.route.table.field.event.schema.version": "v"
    },
    "transforms.route.predicate": {"transforms.route.predicate": "p", "predicates.p.type": "Other"},
    "table.include.list": {"table.include.list": "public.outbox_.*"},
    "column.mask.with.3.chars": {"column.mask.with.3.chars": "public.outbox.payload"},
    "time.precision.mode": {"time.precision.mode": "nanoseconds"},
    "snapshot.mode": {"snapshot.mode": "initial_only"},
    "skipped.operations": {"skipped.operations": "u,c"},
    "database.password": {"database.password": "${vault:db:password}"},
    "database.hostname": {"database.hostname": None},
    "producer.override.partitioner.class": {"producer.override.partitioner.class": "a.Mine"},
    "producer.override.ssl.truststore.location": {
        "producer.override.security.protocol": "SSL",
        "producer.override.ssl.truststore.location": "/trust.jks",
    },
    "producer.override.ssl.truststore.certificates": {
        "producer.override.security.protocol": "SSL",
        "producer.override.ssl.truststore.certificates": "-----BEGIN CERTIFICATE----- MIIB",
    },
    "producer.override.sasl.mechanism": {
        "producer.override.security.protocol": "SASL_SSL",
        "producer.override.sasl.mechanism": "AWS_MSK_IAM",
    },
}


@pytest.mark.parametrize("name", REFUSED)
def test_setting_that_cannot_be_honoured_fails_by_name(run_import, name):
    failed = run_import(REFUSED[name], expect=2)
    assert f" {name}: " in failed.log
    assert failed.stdout == ""
    assert CONNECTOR["database.password"] not in failed.log


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no connector.class"),
        (properties(WORKER), "no connector.class"),
        ('{"config": {"a": 1,}}', "not valid JSON"),
        ("// outbox\n" + json.dumps(CONNECTOR, indent=2), "text before its JSON"),
        ("[]", "one connector"),
        ('{"outbox": {"info": {}}}', "not a string"),
        ("connector.class=io.debezium.connector.mysql.MySqlConnector", "PostgreSQL"),
        ('connector.class="PostgresConnector"', "in quotes"),
        ("a=" + "b" * 2**20, "1 MiB"),
    ],
    ids=range(9),
)
def test_other_files_are_refused_with_the_cause(run_import, text, cause):
    assert cause in run_import(text, expect=2).log


def test_assumptions_without_a_worker_are_stated(make_walpost, tmp_path):
    (tmp_path / "connector.json").write_text(json.dumps(CONNECTOR))
    imported = make_walpost().run("import-debezium", tmp_path / "connector.json", config=None)
    for name in ("bootstrap.servers", "key.converter", "value.converter"):
        assert f"No {name} was given" in imported.log
        assert f"No {name} was given" in imported.stdout

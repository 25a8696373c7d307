"""`walpost import-debezium` on files as people keep them."""

import json

import pytest

from support.debezium_cases import INSERT, RENAME, TOPIC_MATCHES
from support.debezium_import import CONNECTOR, LOGIN, SASL, WORKER, options, properties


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
    ("name", "value"),
    [
        ("slot.drop.on.stop", True),
        ("database.serverTimezone", "UTC"),
        ("transforms.route.table.field.event.route", "kind"),
        ("route.by.field", "kind"),
        ("snapshot.new.tables", "parallel"),
        ("table.whitelist", "public.old"),
    ],
)
def test_setting_that_needs_a_look_draws_a_warning_and_changes_nothing(run_import, name, value):
    imported = run_import({name: value})
    assert f"warning: {name}: " in imported.log
    assert name in imported.stdout.partition("[postgres]")[0]
    assert options(imported) == options(run_import())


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


def after_router(type, **settings):
    named = {f"transforms.next.{key.replace('_', '.')}": value for key, value in settings.items()}
    return {"transforms": "route,next", "transforms.next.type": type} | named


def routed_if(pattern, negate=False):
    return {
        "transforms.route.predicate": "p",
        "transforms.route.negate": negate,
        "predicates": "p",
        "predicates.p.type": TOPIC_MATCHES,
        "predicates.p.pattern": pattern,
    }


NO_LIST = {"table.include.list": None}


@pytest.mark.parametrize(
    ("connector", "tables", "warning"),
    [
        ("a.outbox, b\\.outbox", "a.outbox, b.outbox", None),
        (r"tenant_.*\.outbox", "tenant_*.outbox", None),
        ("tenant_.+.outbox", "tenant_?*.outbox", None),
        (".*outbox", "*.*outbox", None),
        (r"^(eu|us)\.outbox(_v2)?$", "eu.outbox, eu.outbox_v2, us.outbox, us.outbox_v2", None),
        (r"Shop\.Outbox.*", '"Shop"."Outbox*"', None),
        (r"t_\d{1,3}\.outbox", "t_*.outbox", "may match other tables"),
        ("public.*", "public.*", "every table of a schema"),
        ("a.debezium_heartbeat,a.outbox", "a.outbox", "a.debezium_heartbeat is left out"),
        ("a.outbox,a.dbz_signal", "a.outbox", "a.dbz_signal is left out"),
        (
            {
                "table.include.list": "a.pulse,a.events",
                "heartbeat.action.query": "UPDATE a.pulse SET at = now()",
            },
            "a.events",
            "a.pulse is left out",
        ),
        (
            {
                "table.include.list": "a.outbox,b.outbox",
                "heartbeat.action.query": "INSERT INTO a.outbox DEFAULT VALUES",
            },
            "a.outbox, b.outbox",
            None,
        ),
        ({"table.whitelist": CONNECTOR["table.include.list"]}, "public.outbox", None),
        (NO_LIST | {"schema.whitelist": "shop"}, "shop.*", "every table of a schema"),
        (
            {"table.include.list": r".*\.outbox", "schema.include.list": "a,b"},
            "a.outbox, b.outbox",
            None,
        ),
        (
            NO_LIST | {"schema.include.list": "a", "table.exclude.list": "a.old"},
            "a.*",
            "cannot exclude",
        ),
        (routed_if(r"shop\.public\.outbox"), "public.outbox", None),
        (routed_if("__debezium-heartbeat.*", negate=True), "public.outbox", None),
        (
            {"table.include.list": "a.orders,a.outbox"} | routed_if(".*outbox"),
            "a.outbox",
            "changes to a.orders",
        ),
        (NO_LIST | routed_if("shop.a.outbox"), "a.outbox", "other tables"),
        (
            NO_LIST | {"schema.include.list": "a"} | routed_if(r".*\.outbox"),
            "a.outbox",
            "other tables",
        ),
    ],
    ids=str,
)
def test_captured_tables_become_the_outboxes(run_import, connector, tables, warning):
    is_list = isinstance(connector, str)
    imported = run_import({"table.include.list": connector} if is_list else connector)
    assert options(imported)["outbox.table"] == tables
    assert warning in imported.log if warning else imported.log == ""


@pytest.mark.parametrize(
    ("connector", "cause"),
    [
        (NO_LIST, "captures every table"),
        ({"table.include.list": "outbox"}, "as schema.table"),
        ({"table.include.list": "a." + "(x|y)" * 40}, "list the names"),
        ({"table.include.list": "(" * 100_000}, "list the names"),
        (routed_if("outbox.event.*"), "lets no captured table through"),
    ],
    ids=range(5),
)
def test_connector_that_names_no_outbox_is_refused(run_import, connector, cause):
    assert cause in run_import(connector, expect=2).log


@pytest.mark.parametrize(
    ("written", "variable"),
    [
        ("${secrets:ns/db:password}", "SECRETS_NS_DB_PASSWORD"),
        ("${vault:db:password}", "VAULT_DB_PASSWORD"),
        ("${DB_PASSWORD}", "DB_PASSWORD"),
        ("${DB_PASSWORD:-hunter2}", "DB_PASSWORD"),
    ],
)
def test_other_references_become_variables_to_supply(run_import, written, variable):
    imported = run_import({"database.password": written})
    assert options(imported)["postgres.password"] == f"${{env:{variable}}}"
    for text in (imported.log, imported.stdout):
        assert f"database.password: set the environment variable {variable}" in text
        assert "hunter2" not in text


def test_references_that_read_alike_get_different_variables(run_import):
    imported = options(
        run_import({"database.user": "${s:a-b:c}", "database.password": "${s:a/b:c}"})
    )
    assert imported["postgres.password"] not in imported["postgres.url"]


def test_group_of_a_route_is_no_variable(run_import):
    imported = run_import(
        {
            "transforms.route.route.topic.regex": "(?<KIND>.*)",
            "transforms.route.route.topic.replacement": "${STAGE}.${KIND}",
        }
    )
    assert options(imported)["debezium.route_replacement"] == "${env:STAGE}.${KIND}"


def test_topic_creation_is_carried_over(run_import):
    creation = {
        "partitions": 6,
        "replication.factor": -1,
        "cleanup.policy": "compact,delete",
        "retention.ms": 1000,
    }
    connector = {f"topic.creation.default.{key}": value for key, value in creation.items()}
    imported = run_import(connector)
    assert {k: v for k, v in options(imported).items() if k.startswith("topics.")} == {
        "topics.create": "true",
        "topics.partitions": "6",
        "topics.settings": "cleanup.policy=compact,delete, retention.ms=1000",
    }
    assert imported.log == ""
    assert "topic.creation.groups: " in run_import(connector | {"topic.creation.groups": "a"}).log
    assert "topics.create" not in options(run_import(connector, {"topic.creation.enable": False}))


REFUSED = {
    "value.converter": {"value.converter": "com.example.OwnConverter"},
    "transforms.mask.type": {"transforms": "route,mask", "transforms.mask.type": "a.MaskField"},
    "transforms": {"transforms": None},
    "transforms.route.route.topic.regex": {"transforms.route.route.topic.regex": "("},
    "transforms.route.table.field.event.schema.version": {
        "transforms.route.table.field.event.schema.version": "v"
    },
    "transforms.route.predicate": {"transforms.route.predicate": "p", "predicates.p.type": "Other"},
    "table.include.list": {"table.include.list": "public.(?!audit).*"},
    "column.mask.with.3.chars": {"column.mask.with.3.chars": "public.outbox.payload"},
    "time.precision.mode": {"time.precision.mode": "nanoseconds"},
    "snapshot.mode": {"snapshot.mode": "initial_only"},
    "skipped.operations": {"skipped.operations": "u,c"},
    "plugin.name": {"plugin.name": "${vault:db:plugin}"},
    "schema.include.list": {"schema.include.list": "billing"},
    "topic.creation.default.partitions": {"topic.creation.default.partitions": "many"},
    "transforms.first.type": {"transforms": "first,route", "transforms.first.type": RENAME},
    "transforms.next.replacement": after_router(RENAME, regex="(.*)", replacement="$2"),
    "transforms.next.regex": after_router(RENAME, replacement="a"),
    "transforms.next.value.literal": after_router(INSERT, header="a", value_literal="10:00"),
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
        "producer.override.sasl.mechanism": "GSSAPI",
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

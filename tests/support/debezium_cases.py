"""The connector configurations on which walpost is compared with Debezium."""

from dataclasses import dataclass, field

from support.debezium import JSON, STRING
from support.debezium_rows import DEFAULTED, TYPED

BINARY = "io.debezium.converters.BinaryDataConverter"
BYTE_ARRAY = "org.apache.kafka.connect.converters.ByteArrayConverter"
RENAME = "org.apache.kafka.connect.transforms.RegexRouter"
INSERT = "org.apache.kafka.connect.transforms.InsertHeader"
TOPIC_MATCHES = "org.apache.kafka.connect.transforms.predicates.TopicNameMatches"
WIDE = TYPED | DEFAULTED
# StringConverter prints these as the address of a Java object.
OPAQUE = ("c_bytea", "c_numeric")


@dataclass
class Case:
    """`columns` change or add to Debezium's usual table, and `values` fix what some of them hold.

    `killer` holds values on which Debezium's task dies. In `settings` and `topics`, {name} is the
    connector's name; its rows' routes are {name}-a and {name}-b.
    """

    settings: dict
    columns: dict = field(default_factory=dict)
    values: dict = field(default_factory=dict)
    killer: dict | None = None
    # Debezium names an envelope's schema after the first route that a task sees.
    one_route: bool = False
    topics: tuple = ()
    # The outboxes, which share the rows. Without any, the case has one in the schema public.
    tables: tuple = ()


def router(**options):
    return {f"transforms.outbox.{key.replace('_', '.')}": value for key, value in options.items()}


def placed(place, columns):
    return router(table_fields_additional_placement=",".join(f"{c}:{place}" for c in columns))


def converters(name, *parts):
    return {f"{part}.converter": name for part in parts or ("key", "value")}


def plain_json(*parts):
    parts = parts or ("key", "value")
    return converters(JSON, *parts) | {f"{part}.converter.schemas.enable": False for part in parts}


def then(*transforms):
    """Transforms after the router, each as its settings."""
    aliases = [f"next{n}" for n in range(len(transforms))]
    return {"transforms": ",".join(["outbox", *aliases])} | {
        f"transforms.{alias}.{key}": value
        for alias, settings in zip(aliases, transforms, strict=True)
        for key, value in settings.items()
    }


LITERALS = ["order service", "a/b; c=d, e", "é😀", 'a"b', "true", "TRUE", "007", "-300", "70000"]
LITERALS += [
    "5000000000",
    "1.0",
    "1.10",
    "0.001",
    "1.0.0",
    "12abc",
    "http://x/y",
    "at 10:00",
    "nullable",
]
INSERTED = then(*({"type": INSERT, "header": "fixed", "value.literal": v} for v in LITERALS))
STRINGS = converters(STRING)
EXPAND = router(table_expand_json_payload=True)
TOMBSTONES = router(route_tombstone_on_empty_payload=True)
TIMESTAMP = router(table_field_event_timestamp="at")
TIMES = {"at": [None, "2026-03-04 03:06:07.123456", "1970-01-01 00:00:00.001", "2001-01-01"]}
KEEP_ALL = {
    "transforms.outbox.table.json.payload.null.behavior": "optional_bytes",
    "transforms.outbox.table.json.payload.empty.array.behavior": "optional_string",
}
DELEGATE = converters(BINARY) | {
    "key.converter.delegate.converter.type": STRING,
    "value.converter.delegate.converter.type": JSON,
    "value.converter.delegate.converter.type.schemas.enable": False,
}
HEARTBEAT_GUARD = {
    "predicates": "outbox",
    "predicates.outbox.type": TOPIC_MATCHES,
    "predicates.outbox.pattern": r".*\.public\..*",
    "transforms.outbox.predicate": "outbox",
}

CASES = {
    "defaults": Case({}, {"payload": "jsonb"}),
    "required": Case({}, {"payload": "json NOT NULL", "aggregateid": "uuid NOT NULL"}),
    # The worker names the converter, so Connect does not read the connector's option.
    "unread_option": Case({"value.converter.schemas.enable": False}, {"aggregateid": "bigint"}),
    "strings": Case(STRINGS | {"extended.headers.enabled": False} | HEARTBEAT_GUARD),
    "plain_json": Case(plain_json(), {"id": "bigint", "aggregateid": "numeric(10,2)"}),
    "binary": Case(converters(BINARY) | TOMBSTONES, {"aggregateid": "bytea", "payload": "bytea"}),
    "byte_array": Case(STRINGS | converters(BYTE_ARRAY, "value"), {"payload": "bytea"}),
    "delegate_idle": Case(DELEGATE, {"payload": "bytea", "aggregateid": "integer"}),
    "delegate_busy": Case(DELEGATE | TOMBSTONES),
    "bytes_in_json": Case({}, {"payload": "bytea", "aggregateid": "date"}),
    "tombstones": Case(TOMBSTONES | placed("envelope", ["type"]), one_route=True),
    "renamed": Case(
        STRINGS
        | router(table_field_event_id="Event Id", table_field_event_key="owner")
        | router(table_field_event_payload="body", route_by_field="kind")
        | router(table_field_event_type="absent")
        | EXPAND
        | converters(JSON, "value"),
        {"Event Id": "uuid", "owner": "boolean", "body": "jsonb"},
    ),
    "regex": Case(
        STRINGS
        | router(route_topic_regex=r"(?<stem>\w+)-(a)", route_topic_replacement=r"$20\.${stem}"),
        topics=("a0.{name}", "{name}-b"),
    ),
    "one_topic": Case(
        plain_json() | router(route_topic_replacement="{name}.all"), topics=("{name}.all",)
    ),
    "renamed_topics": Case(
        then(
            {"type": RENAME, "regex": r"outbox\.event\.(.*)", "replacement": "shop.$1"},
            {"type": RENAME, "regex": "no match", "replacement": "never"},
            {
                "type": RENAME,
                "regex": "(?<stem>.*)-(.)",
                "replacement": "${stem}.$2",
                "predicate": "b",
            },
        )
        | {"predicates": "b", "predicates.b.type": TOPIC_MATCHES, "predicates.b.pattern": "(.*)-b"},
        topics=("shop.{name}-a", "shop.{name}.b"),
    ),
    "inserted": Case(INSERTED | placed("header", ["type"])),
    "inserted_json": Case(INSERTED | converters(JSON, "header")),
    "table_pattern": Case(
        {"table.include.list": r"tenant_\d+\.outbox, tenant_1.heartbeat"}
        | {"route.by.field": "type", "transforms.outbox.table.field.event.route": "type"},
        tables=("tenant_1.outbox", "tenant_2.outbox"),
    ),
    "schema_list": Case(
        {"table.include.list": None, "schema.include.list": "billing"}
        | HEARTBEAT_GUARD
        | {"predicates.outbox.pattern": r".*\.outbox"},
        tables=("billing.outbox",),
    ),
    "headers": Case(STRINGS | placed("header", WIDE), WIDE),
    "json_headers": Case(converters(JSON, "header") | placed("header", WIDE), WIDE),
    "string_headers": Case(
        converters(STRING, "header")
        | placed("header", WIDE)
        | {"decimal.handling.mode": "string", "binary.handling.mode": "base64-url-safe"},
        WIDE,
    ),
    "envelope": Case(placed("envelope", WIDE), WIDE, one_route=True),
    "envelope_modes": Case(
        placed("envelope", WIDE)
        | plain_json("header")
        | {"decimal.handling.mode": "double", "binary.handling.mode": "hex"}
        | {"time.precision.mode": "adaptive_time_microseconds"},
        WIDE | {"c_numeric5010": "numeric(10,2)"},
        one_route=True,
    ),
    "connect_times": Case(
        router(
            table_fields_additional_placement=",".join(
                f"{name}:{place}"
                for name in ("c_date", "c_time", "c_timestamp", "c_bytea")
                for place in ("header", "envelope")
            )
        )
        | {"time.precision.mode": "connect", "binary.handling.mode": "base64"},
        TYPED,
        {"c_date": ["2026-01-02", "1960-01-01", None], "c_timestamp": TIMES["at"]},
        one_route=True,
    ),
    "struct_text": Case(
        STRINGS | EXPAND | placed("envelope", [name for name in WIDE if name not in OPAQUE]),
        WIDE | {"payload": "jsonb"},
    ),
    "aliases": Case(
        plain_json()
        | {"value.converter.replace.null.with.default": False}
        | router(
            table_fields_additional_placement="type:envelope:eventType, type:HEADER:eventType,"
            "absent:header, d_text:envelope, shard:partition",
            table_field_additional_missing="ignore",
        ),
        {"shard": "integer", "d_text": DEFAULTED["d_text"]},
        {"shard": [0, 1, 2, None]},
    ),
    "timestamp": Case(STRINGS | TIMESTAMP, {"at": "timestamp"}, TIMES, {"at": "1960-01-01"}),
    "timestamp_ms": Case(STRINGS | TIMESTAMP, {"at": "timestamp(3)"}, TIMES),
    "expand": Case(plain_json() | EXPAND),
    "expand_schema": Case(EXPAND | TOMBSTONES),
    "expand_keeping": Case(EXPAND | KEEP_ALL, {"payload": "json"}),
    "expand_envelope": Case(
        EXPAND | placed("envelope", ["type"]), {"payload": "jsonb"}, one_route=True
    ),
    "null_route": Case(STRINGS, killer={"aggregatetype": None}),
    "illegal_topic": Case(STRINGS, killer={"aggregatetype": "no spaces"}),
    "too_large": Case(STRINGS, killer={"payload": "x" * 2**21}),
    "bad_partition": Case(
        STRINGS | placed("partition", ["shard"]),
        {"shard": "integer"},
        {"shard": [2]},
        {"shard": -1},
    ),
    "not_a_number": Case(
        placed("header", ["total"]),
        {"total": "numeric(10,2) NOT NULL"},
        {"total": ["1.5"]},
        {"total": "NaN"},
    ),
}

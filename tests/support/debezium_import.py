"""A connector's and a worker's settings, and ways to run `walpost import-debezium` on them."""

import configparser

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

"""The ways in which an option gets its value."""

import re

import pytest

from support.events import insert_event
from support.net import HOST


@pytest.fixture
def published_source(walpost, db, kafka, topic):
    """Relays one event with the given arguments, and returns the `source` that it carried."""
    walpost.run("init")

    def run(*args, **options):
        insert_event(db, topic)
        walpost.run("relay", "--until", "now", *args, **options)
        return kafka.read(topic)[-1].headers["source"]

    return run


def test_set_beats_the_environment_which_beats_the_file(walpost, published_source):
    walpost.configure(relay={"source": "file"})
    env = {"WALPOST_RELAY_SOURCE": "environment"}

    assert published_source() == "file"
    assert published_source(env=env) == "environment"
    assert published_source("--set", "relay.source=a=b", env=env) == "a=b"


def test_variable_names_the_file(walpost, published_source, tmp_path):
    config = tmp_path / "named.ini"
    config.write_text(walpost.configure(relay={"source": "named"}).config_text())

    assert published_source(config=None, env={"WALPOST_CONFIG": str(config)}) == "named"


def test_every_default_may_be_spelt_out(walpost, published_source, db):
    for part in walpost.run("options", config=None).stdout.split("## [")[1:]:
        section = part.partition("]")[0]
        defaults = dict(re.findall(r"^\| `(\w+)`[^|]*\| (?:`(.*?)` )?\|", part, re.M))
        if section not in ("debezium", "handler NAME"):
            walpost.configure({section: defaults | walpost.config.get(section, {})})

    assert walpost.config["inbox"]["poll_interval"] == "1500ms"
    assert published_source() == db.name


def test_environment_alone_is_enough_beside_what_kubernetes_injects(published_source, db, kafka):
    env = {
        "WALPOST_POSTGRES_URL": db.url,
        "WALPOST_KAFKA_BOOTSTRAP_SERVERS": kafka.address,
        "WALPOST_PORT": "tcp://127.0.0.1:1",
        "WALPOST_PORT_9187_TCP_ADDR": "127.0.0.1",
        "WALPOST_SERVICE_HOST": "127.0.0.1",
        "WALPOST_SERVICE_PORT": "1",
    }

    assert published_source(config=None, env=env) == db.name


def test_libpq_variables_stand_in_for_the_url(walpost, published_source, db):
    walpost.configure(postgres={"url": None})
    env = {
        "PGHOST": HOST,
        "PGPORT": str(db.server.port),
        "PGUSER": "postgres",
        "PGDATABASE": db.name,
    }

    assert published_source(env=env) == db.name


def test_file_saved_on_windows_reads_like_a_clean_one(published_source, db, kafka, tmp_path):
    lines = [
        "\ufeff[Postgres]",
        f"URL={db.url}",
        "",
        "; a comment",
        "[KAFKA]",
        f"  Bootstrap.Servers = {kafka.address}  ",
        "# another",
        "[Relay]",
        "  Format = Plain",
        "  Source = MiXed",
    ]
    config = tmp_path / "windows.ini"
    config.write_bytes("\r\n".join(lines).encode())

    assert published_source(config=config) == "MiXed"


def test_long_value_with_comment_characters_is_kept_whole(walpost, published_source):
    source = "x" * 5000 + " ; y # z"
    walpost.configure(relay={"source": source})

    assert published_source() == source

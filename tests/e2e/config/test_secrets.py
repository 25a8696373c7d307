"""Secrets come from files, and never show."""

import base64

import pytest

from support.events import insert_event
from support.net import HOST, free_port

SIGNING_SECRET = base64.b64encode(b"0123456789abcdefghijklmn").decode()


def as_files(folder, options, saved_as="{}\n"):
    """The _file twins of those options, with the options themselves removed."""
    twins = dict.fromkeys(options)
    for key, value in options.items():
        twins[f"{key}_file"] = folder / key
        twins[f"{key}_file"].write_bytes(saved_as.format(value).encode())
    return twins


@pytest.fixture
def locked(make_postgres):
    """A database whose role `app` logs in with the password `hush hush`."""
    server = make_postgres()
    db = server.create_database()
    db.sql("CREATE ROLE app SUPERUSER LOGIN PASSWORD 'hush hush'")
    server.prepend_hba(f"host all app {HOST}/32 scram-sha-256")
    server.reload()
    return db


def test_login_comes_from_files_however_they_were_saved(make_walpost, locked, kafka, topic):
    url = locked.url_for("app")
    walpost = make_walpost(locked, kafka, postgres={"url": url})
    assert "password" in walpost.run("init", expect=None).log
    login = {"url": url, "replication_url": url, "password": "hush hush"}

    for saved_as in ["{}", "{}\n", "\ufeff{}\r\n\r\n"]:
        walpost.configure(postgres=as_files(walpost.dir, login, saved_as)).run("init")
        insert_event(locked, topic)
        walpost.run("relay", "--until", "now")

    assert kafka.count(topic) == 3


def test_variable_and_its_twin_may_not_disagree(make_walpost, tmp_path):
    (tmp_path / "password").write_text("hush one")
    env = {
        "WALPOST_POSTGRES_PASSWORD": "hush two",
        "WALPOST_POSTGRES_PASSWORD_FILE": str(tmp_path / "password"),
    }

    log = make_walpost().run("status", env=env, expect=2).log

    assert "postgres.password is set twice" in log
    assert "hush" not in log


def test_no_command_shows_a_secret_even_in_a_debug_log(walpost, db, topic):
    url = db.url.replace("@", ":hush@")
    secrets = {
        "postgres": {"url": url, "replication_url": url, "password": "hush"},
        "kafka": dict.fromkeys(
            [
                "sasl.password",
                "sasl.oauthbearer.config",
                "ssl.key.password",
                "ssl.key.pem",
                "ssl.keystore.password",
            ],
            "hush",
        ),
        "handler out": {
            "url": f"http://{HOST}:{free_port()}/hush",
            "password": "hush",
            "headers": "X-Key: hush",
            "secret": f"whsec_{SIGNING_SECRET}",
        },
    }
    for section, options in secrets.items():
        (walpost.dir / section).mkdir()
        walpost.configure({section: as_files(walpost.dir / section, options)})
    walpost.configure(
        {"handler out": {"kind": "http", "username": "me"}},
        outbox={"table": "outbox"},
        kafka={"debug": "all"},
        log={"level": "debug"},
        inbox={"topics": topic, "group": topic, "max_attempts": 1},
    ).run("init")
    insert_event(db, topic)

    assert "librdkafka" in walpost.run("relay", "--until", "now").log
    walpost.run("inbox", "--until", "idle")
    assert "onnect" in walpost.run("dead", "list").stdout
    for command in ["status --json", "doctor", "verify", "init --print grants", "cleanup"]:
        walpost.run(*command.split(), expect=None)

    shown = [line for p in walpost.processes for line in (p.stdout + p.log).splitlines()]
    assert [line for line in shown if "hush" in line or SIGNING_SECRET in line] == []


@pytest.mark.parametrize("option", ["password_file", "password"])
def test_a_rotated_password_is_used_at_the_next_reconnect(
    make_walpost, locked, kafka, topic, tmp_path, option
):
    secret = tmp_path / "password"
    secret.write_text("hush hush\n")
    value = secret if option == "password_file" else f"${{file:{secret}}}"
    walpost = make_walpost(locked, kafka, postgres={"url": locked.url_for("app"), option: value})
    walpost.run("init")
    relay = walpost.start("relay")
    relay.wait_for_log("streaming")

    locked.sql("ALTER ROLE app PASSWORD 'hush again'")
    secret.unlink()
    locked.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'")
    relay.wait_for_log("password keeps its value")
    secret.write_text("hush again\n")
    insert_event(locked, topic)

    kafka.wait_for_count(topic, 1)
    assert "hush" not in relay.stop().log


def test_a_secret_that_a_server_quotes_is_hidden(make_walpost, db):
    walpost = make_walpost(
        postgres={"url": db.url_for("swapped-by-mistake"), "password": "swapped-by-mistake"}
    )

    assert 'role "***" does not exist' in walpost.run("status", expect=1).log

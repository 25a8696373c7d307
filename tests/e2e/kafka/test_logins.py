"""SASL OAUTHBEARER against a broker that validates JWTs which last seconds."""

from contextlib import closing

import pytest

from support.events import insert_numbered, numbers, pending_count
from support.issuer import SECRET, Issuer, OAuthKafka
from support.letters import parked_ids
from support.wait import wait_until


@pytest.fixture(scope="module")
def issuer():
    with closing(Issuer()) as server:
        yield server


@pytest.fixture(scope="module")
def broker(issuer):
    with closing(OAuthKafka(issuer)) as server:
        yield server.start()


@pytest.fixture
def kafka(broker):
    return broker.client


@pytest.fixture
def walpost(make_walpost, db, broker, issuer, topic):
    issuer.is_away, issuer.lifetime_s = False, 600
    walpost = make_walpost(db, relay={"topic_wait": "0s"}, inbox={"topics": topic, "group": topic})
    login = {"bootstrap.servers": broker.oauth_address, "security.protocol": "SASL_PLAINTEXT"}
    walpost.configure(kafka=login).run("init")
    return walpost


def oidc(issuer, secret=SECRET):
    options = {"method": "oidc", "client.id": "relay", "client.secret": secret}
    options |= {"token.endpoint.url": f"{issuer.url}/token", "extensions": "logicalCluster=a"}
    return {f"sasl.oauthbearer.{name}": value for name, value in options.items()}


def test_sessions_that_expire_cost_no_event(walpost, db, kafka, topic, issuer):
    issuer.lifetime_s = 3
    walpost.configure(kafka=oidc(issuer))
    processes = [walpost.start("relay"), walpost.start("inbox", "--only", "consume")]
    renewed = len(issuer.issued) + 10
    sent = 0

    while len(issuer.issued) < renewed:
        insert_numbered(db, topic, 10, first=sent)
        sent += 10
        wait_until(lambda: pending_count(db) == 0, "the events")

    wait_until(lambda: db.value("SELECT count(*) FROM inbox") == sent, "the inbox")
    logs = "".join(process.stop().log for process in processes)
    assert ([*dict.fromkeys(numbers(kafka.read(topic)))], parked_ids(db)) == ([*range(sent)], [])
    assert not any(secret in logs for secret in [SECRET, *issuer.issued])


def test_issuer_that_is_away_or_refuses_is_shown_and_parks_nothing(walpost, db, topic, issuer):
    insert_numbered(db, topic, 10)
    report = walpost.configure(kafka=oidc(issuer, "wrong-horse")).run("doctor", expect=1).stdout
    assert "HTTP 401, invalid_client" in report

    issuer.is_away = True
    relay = walpost.configure(kafka=oidc(issuer)).start("relay")
    relay.wait_for_log("kafka is (still )?down.*HTTP 503")
    issuer.is_away = False

    wait_until(lambda: pending_count(db) == 0, "the events")
    assert parked_ids(db) == []


@pytest.mark.parametrize("option", ["token_file", "token_command"])
def test_token_comes_from_a_file_or_a_command(walpost, db, topic, issuer, tmp_path, option):
    file = tmp_path / "token"
    file.write_text(issuer.token(-60))
    insert_numbered(db, topic, 10)
    walpost.configure(kafka={option: file if option == "token_file" else f"cat {file}"})
    relay = walpost.start("relay")
    relay.wait_for_log("the token has expired")

    file.write_text(issuer.token() + "\n")

    wait_until(lambda: pending_count(db) == 0, "the events")
    walpost.run("verify")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sasl.mechanism": "OAUTHBEARER", "security.protocol": "SASL_SSL"}, "no source of tokens"),
        ({"sasl.oauthbearer.method": "oidc"}, "needs sasl.oauthbearer.token.endpoint.url"),
        ({"auth": "iam"}, "can only be aws_iam"),
        ({"auth": "aws_iam", "token_command": "true"}, "only one of"),
        ({"token_command": "true", "sasl.mechanism": "PLAIN"}, "needs kafka.sasl.mechanism"),
    ],
)
def test_mistake_is_refused(make_walpost, options, cause):
    assert cause in make_walpost().configure(kafka=options).run("relay", expect=2).log

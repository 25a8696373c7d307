"""Amazon's tokens, judged by AWS's own signers. Every endpoint here is a mock on loopback."""

import json
import os
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

import pytest

from support.aws import TokenCatcher, msk_url, official_msk_url, official_rds_token
from support.receivers import WebServer, reply
from support.wait import wait_until

REGION = "eu-west-1"
KEYS = ("AKIDEXAMPLE", "hush/+secret", "hush/session+token==")
IN_VARIABLES = dict(
    zip(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"], KEYS, strict=True)
)


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def web(cleanup):
    return cleanup.enter_context(closing(WebServer()))


@pytest.fixture
def rds(cleanup):
    return cleanup.enter_context(closing(TokenCatcher("postgres")))


@pytest.fixture
def client(make_walpost, rds):
    url = f"postgresql://app%20user@{rds.address}/shop"
    return make_walpost(postgres={"url": url, "auth": "aws_iam", "aws_region": REGION})


def is_signed_by(rds, *keys):
    token = rds.tokens[-1]
    return token == official_rds_token(token, REGION, rds.port, "app user", *keys)


def temporary(token_name, key_id=KEYS[0], lifetime_s=3600):
    end = datetime.now(UTC) + timedelta(seconds=lifetime_s)
    members = {"AccessKeyId": key_id, "SecretAccessKey": KEYS[1], token_name: KEYS[2]}
    return members | {"Expiration": end.strftime("%Y-%m-%dT%H:%M:%SZ")}


@pytest.mark.parametrize("count", [2, 3], ids=["lasting key", "session"])
def test_rds_token_is_botocores(client, rds, count):
    log = client.run("status", env=dict([*IN_VARIABLES.items()][:count]), expect=1).log
    assert is_signed_by(rds, *KEYS[:count])
    assert "hush" not in log and "Signature" not in log


def test_msk_token_is_that_of_awss_signer(make_walpost, db, cleanup):
    msk = cleanup.enter_context(closing(TokenCatcher("kafka")))
    walpost = make_walpost(db, msk)
    walpost.configure(kafka={"auth": "aws_iam", "security.protocol": "SASL_PLAINTEXT"}).run("init")

    walpost.start("relay", env=IN_VARIABLES | {"AWS_REGION": REGION})

    url = msk_url(wait_until(lambda: msk.tokens, "a login")[0])
    assert url == official_msk_url(url, REGION, *KEYS)


def test_credentials_and_region_come_from_the_shared_files(client, rds, tmp_path):
    (tmp_path / "config").write_text(f"[default]\nregion=x\n[profile shop]\nRegion = {REGION}\n")
    (tmp_path / "credentials").write_bytes(
        "\ufeff[default]\r\naws_access_key_id = other\r\n\r\n; the shop\r\n[shop]\r\n"
        f"aws_access_key_id = {KEYS[0]}\r\naws_secret_access_key={KEYS[1]}\r\n".encode()
    )
    client.configure(postgres={"aws_region": None})
    client.run("status", env={"AWS_PROFILE": "shop"}, expect=1)
    (tmp_path / "credentials").unlink()  # botocore cannot read a BOM
    assert is_signed_by(rds, *KEYS[:2])


def test_credentials_come_from_a_profiles_process(client, rds, tmp_path):
    (tmp_path / "answer").write_text(json.dumps(temporary("SessionToken")))
    (tmp_path / "config").write_text(f"[default]\ncredential_process = cat {tmp_path}/answer\n")
    client.run("status", expect=1)
    assert is_signed_by(rds, *KEYS)


def test_credentials_come_from_a_web_identity_and_are_kept(client, rds, web, tmp_path):
    xml = "".join(f"<{tag}>{text}</{tag}>\n" for tag, text in temporary("SessionToken").items())
    web.answer = lambda _: reply(200, chunks=[f"<Credentials>{xml}</Credentials>".encode()])
    (tmp_path / "identity").write_text("a.b.c\n")
    env = {
        "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "identity"),
        "AWS_ROLE_ARN": "arn:aws:iam::1:role/relay",
        "AWS_ENDPOINT_URL_STS": web.url,
    }

    client.start("relay", env=env)
    wait_until(lambda: rds.tokens, "a login")
    asked, logins = len(web.requests), len(rds.tokens)
    wait_until(lambda: len(rds.tokens) >= logins + 4, "more logins")

    assert is_signed_by(rds, *KEYS) and len(web.requests) <= asked + 2
    assert dict(parse_qsl(web.requests[0].body.decode())) == {
        "Action": "AssumeRoleWithWebIdentity",
        "Version": "2011-06-15",
        "RoleArn": env["AWS_ROLE_ARN"],
        "RoleSessionName": "walpost",
        "WebIdentityToken": "a.b.c",
    }


def test_credentials_of_a_container_are_retried_and_renewed(client, rds, web):
    def answer(request):
        if len(web.requests) == 1 or request.headers["Authorization"] != "let me in":
            return reply(500)
        key_id = "SECOND" if rds.tokens else "FIRST"
        return reply(200, chunks=[json.dumps(temporary("Token", key_id, 2)).encode()])

    web.answer = answer
    env = {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{web.url}/credentials",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN": "let me in",
    }

    relay = client.start("relay", env=env)

    wait_until(lambda: rds.tokens and "SECOND" in rds.tokens[-1], "renewed credentials")
    relay.stop()
    assert "FIRST" in rds.tokens[0] and is_signed_by(rds, "SECOND", *KEYS[1:])


@pytest.mark.parametrize(
    ("options", "env", "cause"),
    [
        ({}, {}, "AWS credentials from any source"),
        ({}, {"AWS_ACCESS_KEY_ID": "id"}, "its secret is missing"),
        ({}, {"AWS_PROFILE": "absent"}, "it has no key"),
        ({"aws_region": None}, IN_VARIABLES, "needs a region"),
    ],
)
def test_doctor_names_what_is_missing(client, rds, options, env, cause):
    assert cause in client.configure(postgres=options).run("doctor", env=env, expect=1).stdout
    assert not rds.tokens

"""postgres.password_command."""

from contextlib import closing

import pytest

from support.aws import TokenCatcher
from support.wait import wait_until


@pytest.fixture
def server(cleanup):
    return cleanup.enter_context(closing(TokenCatcher("postgres")))


@pytest.fixture
def with_command(make_walpost, server):
    url = f"postgresql://app@{server.address}/shop"
    return lambda command: make_walpost(
        postgres={"url": url, "password_command": command}, log={"level": "debug"}
    )


def test_each_new_connection_gets_the_commands_password(with_command, server, tmp_path):
    file = tmp_path / "password"
    relay = with_command(f"cat {file}").start("relay")
    relay.wait_for_log("password_command failed: it exited with status 1")

    for password in ["hush one", "hush two"]:
        file.write_text(password + "\r\n")
        wait_until(lambda: password in server.tokens, password)  # noqa: B023

    assert "hush" not in relay.stop().log


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo hush | tee /dev/stderr && false", "exited with status 1"),
        ("true", "printed nothing"),
        ("yes hush", "printed more than 64 kB"),
        pytest.param("sleep 600 | cat", "did not end within 10s", marks=pytest.mark.slow),
    ],
)
def test_doctor_names_a_failure_and_quotes_no_output(with_command, command, cause):
    done = with_command(command).run("doctor", expect=1)
    assert cause in done.stdout
    assert "hush" not in done.stdout + done.log

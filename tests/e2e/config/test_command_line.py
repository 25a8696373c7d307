"""Help, and wrong usage."""

import re
import shlex

import pytest


def test_version_is_printed(make_walpost):
    assert re.match(r"walpost \d+\.\d+\.\d+", make_walpost().run("--version", config=None).stdout)


def test_every_command_has_help_with_an_example_whose_flags_exist(make_walpost):
    walpost = make_walpost()
    commands = re.findall(r"^  ([a-z-]+)  ", walpost.run("--help", config=None).stdout, re.M)

    assert {"init", "relay", "inbox", "import-debezium", "drop"} <= set(commands)
    for command in commands:
        flags, _, example = walpost.run(command, "--help", config=None).stdout.partition("Example:")
        calls = re.findall(rf"walpost {command}\b([^|>&\n]*)", example)
        assert calls, command
        for word in shlex.split(" ".join(calls)):
            assert not word.startswith("-") or re.search(rf" {word}[ =,]", flags), (command, word)


def test_help_takes_a_command(make_walpost):
    assert "--until" in make_walpost().run("help", "relay", config=None).stdout


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["realy"], "did you mean `walpost relay`?"),
        (["relay", "--untill", "now"], "Unknown option --untill"),
        (["relay", "--password=hush"], "Unknown option --password"),
        (["relay", "--until", "soon"], "--until takes `now` or an LSN"),
        (["relay", "--set", "postgres.password", "hush"], "takes only flags"),
        (["relay", "--set", "hush"], "--set takes section.key=value"),
        (["init", "--print", "everything"], "--print takes schema, grants"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_usage_exits_2_with_its_cause_and_no_secret(make_walpost, args, cause):
    log = make_walpost().run(*args, expect=2).log

    assert cause in log
    assert "hush" not in log

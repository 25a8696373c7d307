"""The manual agrees with the program."""

import json
import re

from support.inbox import add_row
from support.net import HOST
from support.paths import ROOT
from support.shell import output_of
from support.walpost import BINARY

REGENERATE = (
    "sed -i '/^## \\[postgres\\]/,$d' docs/configuration.md"
    f" && {BINARY} options >> docs/configuration.md"
)


def test_reference_is_what_the_option_table_generates(make_walpost):
    page = (ROOT / "docs/configuration.md").read_text()

    generated = make_walpost().run("options", config=None).stdout

    is_current = page[page.index("## [postgres]") :] == generated
    assert is_current, f"an option has changed; in {ROOT}, run:\n{REGENERATE}"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def save(walpost, example):
    """Writes the example as a file, with stand-ins for the files that it names."""
    stand_in = walpost.dir / "stand-in"
    stand_in.write_text("whsec_c3RhbmQtaW4=")
    for name in re.findall(r": (?:template|file) ([\w.]+)", example):
        (walpost.dir / name).write_text("stand-in")
    headers = walpost.dir / "headers"
    headers.write_text("X-Key: stand-in")
    example = re.sub(r"(?m)(_file = ).*$", rf"\1{stand_in}", example)
    if "oauth_service_account_file" in example:
        key = output_of("openssl", "genpkey", "-algorithm", "RSA")
        account = walpost.dir / "account.json"
        account.write_text(
            json.dumps(
                {
                    "client_email": "push@example.com",
                    "private_key": key,
                    "token_uri": f"http://{HOST}:1/token",
                }
            )
        )
        example = example.replace(f"account_file = {stand_in}", f"account_file = {account}")
    config = walpost.dir / "example.ini"
    config.write_text(example.replace(f"headers_file = {stand_in}", f"headers_file = {headers}"))
    return config


def test_examples_are_valid_configuration(make_walpost, db):
    walpost = make_walpost()
    first, *_ = examples("configuration.md", "ini")
    *_, clinic = examples("handlers.md", "ini")

    for example in first, clinic:
        arguments = ("--print", "schema", "--set", f"postgres.url={db.url}")
        assert "CREATE" in walpost.run("init", *arguments, config=save(walpost, example)).stdout


def test_example_handlers_start_and_the_sql_one_works(make_walpost, db):
    walpost = make_walpost(db)
    handlers = [text for text in examples("handlers.md", "ini") if text.startswith("[handler")]
    config = save(walpost, walpost.config_text() + handlers[0])
    walpost.run("init", config=config)
    db.sql("CREATE SCHEMA shop; CREATE TABLE shop.account AS SELECT 'ann' AS id, 1.0 AS spent")
    for_a_row, for_a_batch = examples("handlers.md", "sql")
    db.sql(for_a_row)
    add_row(db, '{"total": 4}', key="ann", type="com.example.OrderPlaced")

    walpost.run("inbox", "--only", "process", "--until", "idle", config=config)

    assert db.value("SELECT spent FROM shop.account") == 5

    db.sql("DROP FUNCTION shop.on_order; CREATE TABLE shop.invoice (id text, total numeric)")
    db.sql(for_a_batch)
    add_row(db, '{"total": 2}', key="ann", type="com.example.OrderPlaced")
    walpost.run("inbox", "--only", "process", "--until", "idle", config=config)

    assert db.sql("SELECT * FROM shop.invoice") == [("ann", 2)]
    for example in handlers[1:]:
        config = save(walpost, walpost.config_text() + example)
        walpost.run("inbox", "--only", "process", "--until", "idle", config=config)

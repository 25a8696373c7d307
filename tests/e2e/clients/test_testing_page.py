"""The commands of docs/testing.md."""

import shlex

from support.shell import code_blocks

PAGE = "docs/testing.md"


def command(word):
    """The arguments of the page's walpost command with that word, less its configuration."""
    [line] = [block for block in code_blocks(PAGE) if word in block]
    return shlex.split(line)[1:-2]


def test_whole_path_ends_by_itself_and_fails_on_a_dead_event(db, make_walpost):
    walpost = make_walpost(db, relay={"sink": "handlers"}, inbox={"max_attempts": 1})
    walpost.configure({"handler orders": {"function": "on_order"}}).run("init")
    db.sql(
        "CREATE TABLE seen (id int); CREATE FUNCTION on_order(event inbox) RETURNS void"
        " LANGUAGE sql AS 'INSERT INTO seen VALUES (event.payload::int)'"
    )
    db.psql(code_blocks(PAGE, "sql")[0])
    db.sql("SELECT walpost.save('orders', 'Placed', '1')")
    db.sql("SELECT walpost.schedule(now() - interval '1h', 'orders', 'Due', '2')")
    walpost.run(*command("--fail-on-dead"))
    assert db.column("SELECT id FROM seen ORDER BY id") == [1, 2]

    db.sql("SELECT walpost.save('orders', 'Placed', 'no number')")
    walpost.run(*command("--fail-on-dead"), expect=1)

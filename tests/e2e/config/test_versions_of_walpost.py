"""A schema and a binary of different ages."""

import psycopg
import pytest


def test_fence_refuses_only_a_version_older_than_a_feature_of_its_scope(walpost, db):
    walpost.run("init")
    db.sql("INSERT INTO walpost.feature VALUES ('fenced', 'time travel', 9)")

    db.sql("SELECT walpost.fence('other')")
    db.sql("SET walpost.version = 9; SELECT walpost.fence('fenced')")
    for older in ("", "SET walpost.version = 8;"):
        with pytest.raises(psycopg.Error, match="too old for fenced, which uses time travel"):
            db.sql(f"{older} SELECT walpost.fence('fenced')")


def test_a_feature_of_a_later_version_stops_this_relay(walpost, db):
    walpost.run("init")
    db.sql("INSERT INTO walpost.feature VALUES (%s, 'time travel', 9999)", [db.slot])

    assert "time travel" in walpost.run("relay", "--until", "now", expect=3).log


def test_doctor_tells_of_a_newer_schema_that_the_relay_can_still_use(walpost, db):
    walpost.run("init")
    db.sql("INSERT INTO walpost.migration (version) VALUES (9999)")

    assert "newer than this walpost" in walpost.run("doctor", expect=None).stdout
    walpost.run("relay", "--until", "now")

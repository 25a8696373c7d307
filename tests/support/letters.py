"""The relay's dead letters."""

import json


def parked_ids(db):
    """In the order in which they were parked."""
    return db.column("SELECT event_id FROM walpost.parked ORDER BY number")


def listed(walpost):
    return json.loads(walpost.run("dead", "list", "--json").stdout)


def shown(walpost, event_id):
    [letter] = json.loads(walpost.run("dead", "show", event_id, "--json").stdout)
    return letter

"""The shop of deploy/demo.sql."""

from support.paths import ROOT
from support.wait import wait_until

SHOP_SQL = ROOT / "deploy/demo.sql"


def ship(db, topic, order):
    """Places an order, and waits until a relay and an inbox have had it shipped."""
    db.sql("CALL place_order(%s, %s::integer, 'kettle')", [topic, order])
    wait_until(lambda: order in db.column("SELECT order_id FROM shipments"), "the shipment")

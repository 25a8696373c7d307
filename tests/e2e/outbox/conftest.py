import pytest


@pytest.fixture(params=["wal2json", "pgoutput", "backfill"])
def route(request):
    """The ways by which a row reaches the relay. Each is held to the same expectations."""
    return request.param


@pytest.fixture
def relay_rows(request, walpost, db, kafka, topic):
    """relay_rows(ddl, insert, **options): the records of those rows, streamed or by `route`."""
    route = request.getfixturevalue("route") if "route" in request.fixturenames else "pgoutput"

    def run(ddl, insert, params=None, **outbox):
        plugin = "pgoutput" if route == "backfill" else route
        walpost.configure(
            outbox={"topic": topic, **outbox}, relay={"source": "shop", "plugin": plugin}
        )
        db.sql(ddl)
        if route != "backfill":
            walpost.run("init")
        db.sql(insert, params)
        if route == "backfill":
            walpost.run("init")
        walpost.run("relay", "--until", "now")
        return kafka.read(topic)

    return run

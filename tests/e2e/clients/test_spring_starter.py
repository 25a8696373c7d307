"""What is particular to the Spring Boot starter, in an application that is built on its jar."""

from pathlib import Path

from support.client_builds import CHEAP_JVM, spring_class_path
from support.net import HOST
from support.shell import output_of
from support.wait import wait_until
from support.walpost import Process


def test_events_are_saved_scheduled_and_handled_in_transactions(
    db, make_walpost, tmp_path, before_drop
):
    walpost = make_walpost(db, relay={"sink": "handlers"}, outbox={"headers_column": "headers"})
    walpost.configure({"handler billing": {"kind": "worker"}}).run("init")
    walpost.start("relay")
    db.sql("CREATE TABLE seen (type text, key text, text text, tenant text, isolation text)")
    class_path = f"{tmp_path}/classes:{spring_class_path(tmp_path)}"
    source = Path(__file__).with_name("SpringApp.java")
    output_of("javac", "-cp", class_path, "-d", tmp_path / "classes", source)
    url = f"jdbc:postgresql://{HOST}:{db.server.port}/{db.name}?user=postgres"
    # Applications that use JPA often turn the pool's auto-commit off.
    settings = [f"--spring.datasource.url={url}", "--spring.datasource.hikari.auto-commit=false"]
    java = ["java", *CHEAP_JVM.split(), "-cp", class_path, "app.SpringApp", *settings]
    app = Process(java, tmp_path / "app")
    before_drop.callback(app.kill)

    def outcomes():
        assert app.running, app.stdout[-4000:]
        rows = db.sql(
            "SELECT type, last_error, retry_at > now() + '23h' FROM inbox"
            " WHERE is_processed OR last_error IS NOT NULL"
        )
        return {type: rest for type, *rest in rows} if len(rows) == 4 else None

    by_type = wait_until(outcomes, "an attempt at each event")
    assert db.sql("SELECT * FROM seen ORDER BY type") == [
        ("Due", None, "it's ?", None, "serializable"),
        ("Saved", "7", "it's ?", "a", "serializable"),
    ]
    assert by_type["Later"] == ["walpost.spring.RetryLaterException: closed today", True]
    assert "java.io.IOException: disk full" in by_type["Checked"][0]
    assert "disk full" not in app.stdout

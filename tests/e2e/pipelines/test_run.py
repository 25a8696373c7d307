"""`walpost run`: many pipelines in one process."""

import json
import subprocess

import pytest

from support.events import insert_event
from support.inbox import define_handler, seen, wait_for_seen
from support.monitor import Monitored
from support.net import HOST
from support.wait import wait_until


def holder(db):
    return db.value("SELECT active_pid FROM pg_replication_slots WHERE slot_name = %s", [db.slot])


def wait_until_ready(server, *names):
    for name in names:
        server.wait_for(f"/readyz?pipeline={name}", 200, "relay: up")


def test_one_file_runs_the_relay_and_the_inbox(walpost, db, topic):
    walpost.run("init")
    walpost.configure(inbox={"topics": topic, "group": topic}).run("init")
    define_handler(db)
    walpost.configure({"handler all": {"function": "on_event"}})

    process = walpost.start("run")
    insert_event(db, topic, '{"n": 1}')

    wait_for_seen(db, 1)
    assert seen(db) == ['{"n": 1}']
    process.stop()


def test_one_file_that_needs_a_person_ends_the_process(walpost):
    assert "walpost init" in walpost.run("run", expect=None).log
    assert walpost.processes[-1].returncode == walpost.run("relay", expect=None).returncode != 0


def test_a_broken_pipeline_holds_up_no_other_and_shows(folder, kafka, topic):
    shop = folder.add("shop")
    folder.add("unready", init=False)
    folder.add_unreachable("away")
    folder.write("typo", "[relay]\nformt = plain\n")

    server = folder.serve()
    insert_event(shop, topic)

    kafka.wait_for_count(topic, 1)
    wait_until_ready(server, "shop")
    server.wait_for("/readyz?pipeline=away", 503, "could not connect")
    server.wait_for("/readyz?pipeline=unready", 503, "pipeline: down")
    server.wait_for("/readyz?pipeline=typo", 503, "unknown option relay.formt")
    assert server.get("/readyz?pipeline=nobody")[0] == 404
    assert server.get("/readyz")[0] == server.get("/healthz")[0] == 200
    server.wait_for_metric('walpost_pipeline_failed{pipeline="unready"}', lambda value: value == 1)
    metrics = server.metrics()
    assert all("pipeline=" in series for series in metrics)
    assert metrics['walpost_ready{pipeline="shop"}'] == 1
    assert metrics['walpost_ready{pipeline="away"}'] == 0
    assert metrics['walpost_pipeline_misconfigured{pipeline="typo"}'] == 1
    subprocess.run(
        ["promtool", "check", "metrics"], input=server.get("/metrics")[1], text=True, check=True
    )
    assert "info: [shop] streaming" in server.process.log

    folder.run("init", "--pipeline", "unready")
    wait_until_ready(server, "unready")
    server.process.stop()


@pytest.mark.core
def test_sighup_changes_only_what_changed(folder, kafka, topic):
    same, changed, removed, spoiled = map(folder.add, ["same", "changed", "removed", "spoiled"])
    server = folder.serve()
    wait_until_ready(server, "same", "changed", "removed", "spoiled")
    holders = {db: holder(db) for db in (same, changed, spoiled)}

    new = folder.add("new")
    folder.append("same", "\n# only a comment\n")
    folder.append("changed", "[relay]\nsource = renamed\nformat = cloudevents\n")
    folder.append("spoiled", "[relay]\nformat = xml\n")
    (folder.path / "removed.ini").unlink()
    folder.reload(server)

    server.process.wait_for_log(r"\[removed\] was removed .* its slots remain")
    server.process.wait_for_log(r"\[changed\] streaming", 2)
    assert "[spoiled] keeps its last configuration" in server.process.log
    assert 'spoiled.ini: relay.format: "xml" is not one of' in server.process.log
    for db in (same, changed, removed, spoiled, new):
        insert_event(db, topic, key=db.name)
    records = {record.key.decode(): record for record in kafka.read(topic, at_least=4)}
    assert set(records) == {same.name, changed.name, spoiled.name, new.name}
    assert "renamed" in str(records[changed.name].headers)
    assert [holder(db) == pid for db, pid in holders.items()] == [True, False, True]
    assert removed.slot in removed.slots()
    server.wait_for("/readyz?pipeline=removed", 404)
    server.process.stop()


def test_sighup_with_a_broken_common_file_or_no_folder_stops_nothing(folder):
    db = folder.add("shop")
    server = folder.serve()
    wait_until_ready(server, "shop")
    pid = holder(db)

    folder.append("common", "[kafak]\nacks = all\n")
    folder.reload(server)
    folder.path.rename(folder.path.with_name("elsewhere"))
    folder.reload(server)

    assert "unknown section [kafak]" in server.process.log
    assert "nothing changes on SIGHUP" in server.process.log
    assert holder(db) == pid
    server.process.stop()


def test_a_second_process_stands_by_for_each(folder, kafka, topic):
    databases = [folder.add("a"), folder.add("b")]
    first = folder.serve()
    wait_until_ready(first, "a", "b")
    second = folder.serve()
    for name in "ab":
        second.wait_for(f"/readyz?pipeline={name}", 200, "relay: standby")

    first.process.stop()
    for db in databases:
        insert_event(db, topic)

    kafka.wait_for_count(topic, 2)
    second.process.stop()


def test_two_pipelines_on_one_slot_are_refused(folder):
    db = folder.add("a")
    folder.write("b", f"[postgres]\nurl = {db.url}\n[relay]\nslot = {db.slot}\n")

    log = folder.run("run", expect=2).log

    assert 'pipelines "a" and "b" name one slot' in log


def test_a_shared_slot_is_found_under_another_address(folder):
    db = folder.add("a")
    server = folder.serve()
    wait_until_ready(server, "a")
    pid = holder(db)

    folder.write("b", f"[postgres]\nurl = {db.url.replace(HOST, 'localhost')}\n")
    folder.reload(server)

    server.wait_for("/readyz?pipeline=b", 503, "name one slot")
    assert holder(db) == pid


def test_an_inbox_beside_a_relay_in_one_database_leaves_its_slot_alone(folder, topic):
    db = folder.add("relay")
    folder.write(
        "inbox", f"[postgres]\nurl = {db.url}\n[inbox]\ntopics = {topic}\ngroup = {topic}\n"
    )
    folder.run("init", "--pipeline", "inbox")

    server = folder.serve()
    insert_event(db, topic)

    wait_until(lambda: db.value("SELECT count(*) FROM inbox") == 1, "the stored event")
    assert "relay:" not in server.wait_for("/readyz?pipeline=inbox", 200)


def test_json_log_names_the_pipeline_at_its_own_level(folder):
    folder.append("common", "[log]\nformat = json\nlevel = error\n")
    folder.add("quiet")
    folder.add("loud", "[log]\nlevel = info\n")

    server = Monitored(folder.walpost, "run", config=folder.path)
    wait_until_ready(server, "quiet", "loud")

    lines = server.process.stop().log.splitlines()
    assert {json.loads(line)["pipeline"] for line in lines} == {"loud"}

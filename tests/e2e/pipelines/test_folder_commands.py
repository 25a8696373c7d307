"""The other commands on a folder of pipelines."""

import json


def test_init_sets_up_every_pipeline_that_it_can(folder):
    first, last = folder.add("a", init=False), folder.add("z", init=False)
    folder.add_unreachable("m")

    log = folder.run("init", expect=1).log

    assert first.slot in first.slots()
    assert last.slot in last.slots()
    assert "[m] could not connect" in log
    assert "these failed: m" in log


def test_status_shows_each_pipeline_and_its_trouble(folder):
    db = folder.add("shop")
    folder.add_unreachable("away")
    folder.write("typo", "[relay]\nformt = plain\n")

    screen = folder.run("status", expect=2).stdout
    pipelines = json.loads(folder.run("status", "--json", expect=2).stdout)["pipelines"]

    assert screen.index("== away ==") < screen.index("== shop ==") < screen.index(db.slot)
    assert pipelines["shop"]["relay"]["slot"] == db.slot
    assert "could not connect" in pipelines["away"]["error"]
    assert pipelines["typo"]["hint"] == "did you mean relay.format?"


def test_doctor_checks_each_pipeline(folder):
    folder.add("shop")
    folder.write("typo", "[relay]\nformt = plain\n")

    shop, typo = folder.run("doctor", expect=2).stdout.split("== typo ==")

    assert "failed: 0" in shop
    assert "unknown option relay.formt" in typo


def test_other_commands_need_a_pipeline_to_be_picked(folder):
    a, b = folder.add("alpha"), folder.add("beta")

    assert "--pipeline NAME" in folder.run("drop", expect=2).log
    assert 'did you mean "beta"' in folder.run("drop", "--pipeline", "bet", expect=2).log
    folder.run("drop", "--pipeline", "beta")

    assert a.slot in a.slots()
    assert b.slots() == []


def test_folder_without_a_pipeline_is_an_error(folder):
    folder.write(".hidden", "")
    (folder.path / "shop.ini.bak").write_text("")

    for command in ("run", "status", "relay"):
        assert "holds no pipeline" in folder.run(command, expect=2).log

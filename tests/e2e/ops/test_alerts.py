"""The alerting rules, run by promtool on made-up series, and their runbook."""

import re
import subprocess

import pytest
import yaml

from support.paths import ROOT

ALERTS = ROOT / "deploy/alerts.yml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
GB = 1 << 30
# For each alert, series that must leave it quiet and series that must fire it. A number stands for
# a quarter of an hour at that value.
CASES = {
    "WalpostDown": ({"up": 0, 'up{instance="b"}': 1}, {"up": 0, 'up{instance="b"}': 0}),
    "WalpostNotReady": ({"walpost_ready": "1x13 0 0"}, {"walpost_ready": 0}),
    "WalpostMisconfigured": (
        {"walpost_pipeline_misconfigured": 0},
        {"walpost_pipeline_misconfigured": 1},
    ),
    "WalpostLagging": ({"walpost_lag_seconds": 5}, {"walpost_lag_seconds": "0+60x15"}),
    "WalpostRetainsWal": (
        {"walpost_wal_retained_bytes": GB},
        {"walpost_wal_retained_bytes": 11 * GB},
    ),
    "WalpostSlotNearlyLost": (
        {"walpost_wal_retained_bytes": 8 * GB, "walpost_wal_room_bytes": "Inf " * 16},
        {"walpost_wal_retained_bytes": 8 * GB, "walpost_wal_room_bytes": 2 * GB},
    ),
    "WalpostRowsLeftBehind": (
        {"walpost_passed_pending_rows": 0},
        {"walpost_passed_pending_rows": 3},
    ),
    "WalpostDeadLetters": ({"walpost_dead_letters": "1x10 0x5"}, {"walpost_dead_letters": 1}),
    "WalpostInboxBehind": (
        {"walpost_inbox_oldest_seconds": 30},
        {"walpost_inbox_oldest_seconds": 1000},
    ),
    "WalpostCleanupFails": (
        {"walpost_cleanup_failures_total": 4},
        {"walpost_cleanup_failures_total": "0x10 1x5"},
    ),
    "WalpostGaugesStale": (
        {"walpost_sample_timestamp_seconds": "0+60x15"},
        {"walpost_sample_timestamp_seconds": 60},
    ),
}


def rule_test(alert, series, fires):
    def labelled(name):
        return name.replace("{", '{job="walpost",') if "{" in name else name + '{job="walpost"}'

    return {
        "interval": "1m",
        "input_series": [
            {"series": labelled(name), "values": f"{val}+0x15" if isinstance(val, int) else val}
            for name, val in series.items()
        ],
        "promql_expr_test": [
            {
                "expr": f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})',
                "eval_time": "15m",
                "exp_samples": [{"labels": "{}", "value": 1}] if fires else [],
            }
        ],
    }


def run_promtool(tests, tmp_path):
    path = tmp_path / "test.yml"
    path.write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    done = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("alert", RULES)
def test_alert_fires_only_when_it_should(alert, tmp_path):
    quiet, loud = CASES[alert]
    run_promtool([rule_test(alert, quiet, False), rule_test(alert, loud, True)], tmp_path)


def test_a_healthy_pipeline_does_not_hide_another_of_its_job(tmp_path):
    sampled = "walpost_sample_timestamp_seconds"
    series = {sampled + '{pipeline="fresh"}': "0+60x15", sampled + '{pipeline="stale"}': 60}
    run_promtool([rule_test("WalpostGaugesStale", series, True)], tmp_path)


def test_job_whose_targets_have_gone_is_down(tmp_path):
    gone = {"up": "1x5 stale", "walpost_build_info": "1x5 stale"}
    run_promtool([rule_test("WalpostDown", gone, True)], tmp_path)


@pytest.mark.parametrize("alert", RULES)
def test_alert_links_to_a_runbook_entry_that_names_it(alert):
    page, anchor = RULES[alert]["annotations"]["runbook"].split("#")
    entries = re.split(r"^## ", (ROOT / page).read_text(), flags=re.MULTILINE)
    by_anchor = {entry.splitlines()[0].lower().replace(" ", "-"): entry for entry in entries}
    assert alert in by_anchor[anchor]


def test_the_runbooks_sql_runs(db, walpost):
    walpost.configure(relay={"format": "plain"}, inbox={"table": "inbox"}).run("init")
    blocks = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/runbook.md").read_text(), re.DOTALL)
    db.psql("\n".join(blocks).replace("'NAME'", f"'{db.slot}'"))
    assert db.slot not in db.slots()

# Prometheus alerting rules for walpost. Put this file under `rule_files`.
# Each alert's `runbook` is the entry of the manual that says what to do.
#
# Every process of a job reports the same database, so those gauges are taken `by (job, pipeline)`.
# Give the processes of each folder, or of each file, a job of their own, with "walpost" in its name.
groups:
  - name: walpost
    rules:
      - alert: WalpostDown
        # The second line remembers a job whose targets have gone, as with no pod left.
        expr: |
          (group by (job) (up{job=~".*walpost.*"})
            or group by (job) (max_over_time(walpost_build_info[6h])))
          unless on (job) up == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No process of {{ $labels.job }} answers. A slot with no relay keeps WAL.
          runbook: docs/runbook.md#walpost-is-down

      - alert: WalpostNotReady
        expr: walpost_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Events cannot flow through {{ or $labels.pipeline $labels.job }} on {{ $labels.instance }}.
          runbook: docs/runbook.md#events-cannot-flow

      - alert: WalpostMisconfigured
        expr: walpost_pipeline_misconfigured == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The file of {{ $labels.pipeline }} has a mistake, so it would not start again.
          runbook: docs/pipelines.md#a-file-has-a-mistake

      - alert: WalpostLagging
        expr: max by (job, pipeline) (walpost_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The relay of {{ or $labels.pipeline $labels.job }} is more than five minutes behind.
          runbook: docs/runbook.md#the-relay-is-behind

      - alert: WalpostRetainsWal
        expr: max by (job, pipeline) (walpost_wal_retained_bytes) > 10 * 1024^3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The slots of {{ or $labels.pipeline $labels.job }} keep more than 10 GB of WAL.
          runbook: docs/runbook.md#wal-is-piling-up

      - alert: WalpostSlotNearlyLost
        expr: max by (job, pipeline) (walpost_wal_room_bytes < walpost_wal_retained_bytes / 3)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The slot of {{ or $labels.pipeline $labels.job }} has used three quarters of the WAL it may keep.
          runbook: docs/runbook.md#wal-is-piling-up

      - alert: WalpostRowsLeftBehind
        expr: max by (job, pipeline) (walpost_passed_pending_rows) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The stream of {{ or $labels.pipeline $labels.job }} has passed rows that are still pending.
          runbook: docs/runbook.md#rows-were-left-behind

      - alert: WalpostDeadLetters
        expr: max by (job, pipeline, table) (walpost_dead_letters) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.table }} of {{ or $labels.pipeline $labels.job }} has dead letters.
          runbook: docs/runbook.md#there-are-dead-letters

      - alert: WalpostInboxBehind
        expr: max by (job, pipeline) (walpost_inbox_oldest_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An event of {{ or $labels.pipeline $labels.job }} has waited for more than 15 minutes.
          runbook: docs/runbook.md#the-inbox-is-behind

      - alert: WalpostCleanupFails
        expr: sum by (job, pipeline, table) (increase(walpost_cleanup_failures_total[6h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Clean-up of the {{ $labels.table }} of {{ or $labels.pipeline $labels.job }} has failed.
          runbook: docs/runbook.md#clean-up-fails

      - alert: WalpostGaugesStale
        expr: time() - max by (job, pipeline) (walpost_sample_timestamp_seconds) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Lag and backlog of {{ or $labels.pipeline $labels.job }} are not being read, so their alerts are blind.
          runbook: docs/runbook.md#the-gauges-are-stale

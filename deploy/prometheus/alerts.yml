# docs/operations.md says what to do about each, and alerts_test.yml tests them.
groups:
  - name: eligo
    rules:
      - alert: EligoCoordinatorDown
        expr: absent(eligo_workers)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The coordinator does not answer.

      - alert: EligoNoWorkers
        expr: eligo_workers == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is connected.

      - alert: EligoJobStalled
        expr: eligo_job_running == 1 and increase(eligo_updates_total[5m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job_id }} is running, but makes no updates.

      # The job has failed, and its series will soon be gone. The alert stays long enough to be seen.
      - alert: EligoJobDiverged
        expr: max_over_time(eligo_job_diverged[30m]) == 1
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job_id }} has diverged.

      # Not increase(), which extrapolates, and could make three of two.
      - alert: EligoRepeatedRecoveries
        expr: max_over_time(eligo_recoveries_total[15m]) - min_over_time(eligo_recoveries_total[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job_id }} went back to a checkpoint {{ $value }} times in 15 minutes.

      - alert: EligoCheckpointOld
        expr: eligo_checkpoint_age_seconds > 900 and eligo_checkpoint_age_seconds > 2 * eligo_checkpoint_interval_seconds
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job_id }} has saved no checkpoint for {{ $value | humanizeDuration }}.

# promtool test rules alerts_test.yml. Each series has one value a minute.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: the coordinator goes away, first for a moment and then for good
    interval: 1m
    input_series:
      - {series: eligo_workers, values: 2 2 stale 2 2 stale}
    alert_rule_test:
      - {eval_time: 2m, alertname: EligoCoordinatorDown}
      - {eval_time: 4m, alertname: EligoCoordinatorDown}
      - eval_time: 6m
        alertname: EligoCoordinatorDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The coordinator does not answer.}

  - name: the workers restart, and later leave
    interval: 1m
    input_series:
      - {series: eligo_workers, values: 2 0 0 1 0 0 0 1}
    alert_rule_test:
      - {eval_time: 2m, alertname: EligoNoWorkers}
      - eval_time: 6m
        alertname: EligoNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker is connected.}
      - {eval_time: 7m, alertname: EligoNoWorkers}

  - name: a job that hangs has stalled, and one that is slow or paused has not
    interval: 1m
    input_series:
      - {series: 'eligo_job_running{job_id="hung"}', values: 1+0x20}
      - {series: 'eligo_updates_total{job_id="hung"}', values: 0 50 100+0x18}
      - {series: 'eligo_job_running{job_id="slow"}', values: 1+0x20}
      - {series: 'eligo_updates_total{job_id="slow"}', values: 0+0x6 1+0x6 2+0x6}
      - {series: 'eligo_job_running{job_id="paused"}', values: 1 1 0+0x18}
      - {series: 'eligo_updates_total{job_id="paused"}', values: 0 50 100+0x18}
    alert_rule_test:
      - {eval_time: 9m, alertname: EligoJobStalled}
      - eval_time: 13m
        alertname: EligoJobStalled
        exp_alerts:
          - exp_labels: {severity: warning, job_id: hung}
            exp_annotations: {summary: "Job hung is running, but makes no updates."}

  - name: a divergence is reported for longer than the job has series
    interval: 1m
    input_series:
      - {series: 'eligo_job_diverged{job_id="wild"}', values: 0 0 1+0x4 stale}
      - {series: 'eligo_job_diverged{job_id="sound"}', values: 0+0x40}
    alert_rule_test:
      - {eval_time: 1m, alertname: EligoJobDiverged}
      - eval_time: 30m
        alertname: EligoJobDiverged
        exp_alerts:
          - exp_labels: {severity: warning, job_id: wild}
            exp_annotations: {summary: Job wild has diverged.}
      - {eval_time: 40m, alertname: EligoJobDiverged}

  - name: three recoveries are too many, unless they are spread out or long ago
    interval: 1m
    input_series:
      - {series: 'eligo_recoveries_total{job_id="often"}', values: 0 1 1 2 3+0x30}
      - {series: 'eligo_recoveries_total{job_id="seldom"}', values: 0 1+0x9 2+0x9 3+0x13}
      - {series: 'eligo_recoveries_total{job_id="resumed"}', values: _ _ 7+0x30}
    alert_rule_test:
      - {eval_time: 3m, alertname: EligoRepeatedRecoveries}
      - eval_time: 5m
        alertname: EligoRepeatedRecoveries
        exp_alerts:
          - exp_labels: {severity: warning, job_id: often}
            exp_annotations: {summary: Job often went back to a checkpoint 3 times in 15 minutes.}
      - {eval_time: 22m, alertname: EligoRepeatedRecoveries}

  - name: a checkpoint is old unless the job asks for few
    interval: 1m
    input_series:
      - {series: 'eligo_checkpoint_age_seconds{job_id="full"}', values: 0+60x30}
      - {series: 'eligo_checkpoint_interval_seconds{job_id="full"}', values: 10+0x30}
      - {series: 'eligo_checkpoint_age_seconds{job_id="hourly"}', values: 0+60x30}
      - {series: 'eligo_checkpoint_interval_seconds{job_id="hourly"}', values: 3600+0x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: EligoCheckpointOld}
      - eval_time: 20m
        alertname: EligoCheckpointOld
        exp_alerts:
          - exp_labels: {severity: warning, job_id: full}
            exp_annotations: {summary: Job full has saved no checkpoint for 20m 0s.}

# Run with `promtool test rules alerts.test.yaml`. Each alert is seen both quiet and firing.
# In values, `3x10` is eleven threes, `0+5x10` counts up by five, and `_x10` is ten gaps.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: every node goes
    interval: 1m
    input_series:
      - { series: 'longrun_build_info', values: 1x10 stale }
    alert_rule_test:
      - { alertname: LongrunAbsent, eval_time: 15m, exp_alerts: [] }
      - alertname: LongrunAbsent
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Prometheus reaches no Longrun node.
              runbook: docs/runbook.md#longrunabsent

  - name: one node stops answering, and so does a target that is not Longrun
    interval: 1m
    input_series:
      - { series: 'up{job="a", instance="dead"}', values: 1x5 0x20 }
      - { series: 'longrun_build_info{job="a", instance="dead"}', values: 1x5 stale }
      - { series: 'up{job="a", instance="live"}', values: 1x26 }
      - { series: 'longrun_build_info{job="a", instance="live"}', values: 1x26 }
      - { series: 'up{job="b", instance="other"}', values: 0x26 }
    alert_rule_test:
      - { alertname: LongrunNodeDown, eval_time: 10m, exp_alerts: [] }
      - alertname: LongrunNodeDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, job: a, instance: dead }
            exp_annotations:
              summary: The node dead does not answer.
              runbook: docs/runbook.md#longrunnodedown

  - name: one of two clusters loses its API
    interval: 1m
    input_series:
      - { series: 'longrun_build_info{namespace="a"}', values: 1x10 }
      - { series: 'longrun_watchers{namespace="a"}', values: 0x5 stale }
      - { series: 'longrun_build_info{namespace="b"}', values: 1x10 }
      - { series: 'longrun_watchers{namespace="b"}', values: 0x10 }
    alert_rule_test:
      - { alertname: LongrunNoApi, eval_time: 7m, exp_alerts: [] }
      - alertname: LongrunNoApi
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: a }
            exp_annotations:
              summary: No API node is up.
              runbook: docs/runbook.md#longrunnoapi

  - name: one scheduler falls silent, and then the other
    interval: 1m
    input_series:
      - { series: 'longrun_build_info', values: 1x15 }
      - { series: 'longrun_pauses{instance="1"}', values: 0x2 stale }
      - { series: 'longrun_pauses{instance="2"}', values: 0x10 stale }
    alert_rule_test:
      - { alertname: LongrunNoSchedulerOrDatabase, eval_time: 12m, exp_alerts: [] }
      - alertname: LongrunNoSchedulerOrDatabase
        eval_time: 14m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No scheduler is up, or none can read the database.
              runbook: docs/runbook.md#longrunnoschedulerordatabase

  - name: a worker dies with many runs, and then two more with one each
    interval: 1m
    input_series:
      - { series: 'longrun_takeovers_total{instance="1"}', values: 0x4 500x9 501x45 }
      - { series: 'longrun_takeovers_total{instance="2"}', values: 0x19 1x40 }
    alert_rule_test:
      - { alertname: LongrunWorkersDying, eval_time: 19m, exp_alerts: [] }
      - alertname: LongrunWorkersDying
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Runs were taken from dead workers 3 times in 30 minutes.
              runbook: docs/runbook.md#longrunworkersdying
      - { alertname: LongrunWorkersDying, eval_time: 40m, exp_alerts: [] }

  - name: writes are fenced in one burst, and then again and again
    interval: 1m
    input_series:
      - { series: 'longrun_fenced_writes_total', values: 0x4 200x9 201+1x5 }
    alert_rule_test:
      - { alertname: LongrunFencedWrites, eval_time: 14m, exp_alerts: [] }
      - alertname: LongrunFencedWrites
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Workers keep writing to runs that they no longer hold.
              runbook: docs/runbook.md#longrunfencedwrites

  - name: commits turn slow
    interval: 1m
    input_series:
      - { series: 'longrun_commit_duration_seconds_bucket{le="0.5"}', values: 0+100x20 2000x20 }
      - { series: 'longrun_commit_duration_seconds_bucket{le="1"}', values: 0+100x41 }
      - { series: 'longrun_commit_duration_seconds_bucket{le="+Inf"}', values: 0+100x41 }
    alert_rule_test:
      - { alertname: LongrunCommitsSlow, eval_time: 25m, exp_alerts: [] }
      - alertname: LongrunCommitsSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: One commit in a hundred takes over 995ms.
              runbook: docs/runbook.md#longruncommitsslow

  - name: an upgrade stops half way in one cluster, and another is on a release of its own
    interval: 1m
    input_series:
      - { series: 'longrun_build_info{namespace="a", version="1"}', values: 1x130 }
      - { series: 'longrun_build_info{namespace="a", version="2"}', values: 1x130 }
      - { series: 'longrun_build_info{namespace="b", version="3", instance="1"}', values: 1x130 }
      - { series: 'longrun_build_info{namespace="b", version="3", instance="2"}', values: 1x130 }
    alert_rule_test:
      - { alertname: LongrunMixedVersions, eval_time: 1h, exp_alerts: [] }
      - alertname: LongrunMixedVersions
        eval_time: 125m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: a }
            exp_annotations:
              summary: 2 releases have run side by side for two hours.
              runbook: docs/runbook.md#longrunmixedversions

  - name: one queue lost its workers, one never had any, one is served and one is empty
    interval: 1m
    input_series:
      - { series: 'longrun_queue_depth{queue="lost"}', values: 3x10 }
      - { series: 'longrun_workers{queue="lost"}', values: 0x10 }
      - { series: 'longrun_queue_depth{queue="never"}', values: 1x10 }
      - { series: 'longrun_queue_depth{queue="served"}', values: 9x10 }
      - { series: 'longrun_workers{queue="served"}', values: 1x10 }
      - { series: 'longrun_queue_depth{queue="empty"}', values: 0x10 }
      - { series: 'longrun_workers{queue="empty"}', values: 0x10 }
    alert_rule_test:
      - { alertname: LongrunQueueHasNoWorker, eval_time: 4m, exp_alerts: [] }
      - alertname: LongrunQueueHasNoWorker
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, queue: lost }
            exp_annotations:
              summary: The queue lost has runs and no worker.
              runbook: docs/runbook.md#longrunqueuehasnoworker
          - exp_labels: { severity: critical, queue: never }
            exp_annotations:
              summary: The queue never has runs and no worker.
              runbook: docs/runbook.md#longrunqueuehasnoworker

  - name: two schedulers report a slow queue, a quick one, and one without a worker
    interval: 1m
    input_series:
      - { series: 'longrun_queue_oldest_age_seconds{queue="slow", instance="1"}', values: 600x15 }
      - { series: 'longrun_queue_oldest_age_seconds{queue="slow", instance="2"}', values: 600x15 }
      - { series: 'longrun_workers{queue="slow"}', values: 1x15 }
      - { series: 'longrun_queue_oldest_age_seconds{queue="quick", instance="1"}', values: 200x15 }
      - { series: 'longrun_queue_oldest_age_seconds{queue="quick", instance="2"}', values: 200x15 }
      - { series: 'longrun_workers{queue="quick"}', values: 1x15 }
      - { series: 'longrun_queue_oldest_age_seconds{queue="unserved"}', values: 600x15 }
      - { series: 'longrun_workers{queue="unserved"}', values: 0x15 }
    alert_rule_test:
      - { alertname: LongrunQueueSlow, eval_time: 9m, exp_alerts: [] }
      - alertname: LongrunQueueSlow
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, queue: slow }
            exp_annotations:
              summary: A run has waited 10m 0s on the queue slow.
              runbook: docs/runbook.md#longrunqueueslow

  - name: one worker is full, and then the other nearly so
    interval: 1m
    input_series:
      - { series: 'longrun_worker_slots{queue="default", instance="1"}', values: 10x40 }
      - { series: 'longrun_worker_slots_used{queue="default", instance="1"}', values: 10x40 }
      - { series: 'longrun_worker_slots{queue="default", instance="2"}', values: 10x40 }
      - { series: 'longrun_worker_slots_used{queue="default", instance="2"}', values: 2x19 9x20 }
    alert_rule_test:
      - { alertname: LongrunWorkersFull, eval_time: 30m, exp_alerts: [] }
      - alertname: LongrunWorkersFull
        eval_time: 36m
        exp_alerts:
          - exp_labels: { severity: warning, queue: default }
            exp_annotations:
              summary: The queue default uses 95% of its slots.
              runbook: docs/runbook.md#longrunworkersfull

  - name: a pause is lifted, and the next is forgotten
    interval: 1m
    input_series:
      - { series: 'longrun_pauses', values: 1x59 0x9 1x130 }
    alert_rule_test:
      - { alertname: LongrunStillPaused, eval_time: 3h, exp_alerts: [] }
      - alertname: LongrunStillPaused
        eval_time: 195m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Something has been paused for two hours.
              runbook: docs/runbook.md#longrunstillpaused

  - name: one tenant's runs fail, one is too small to tell, and one mostly succeeds or cancels
    interval: 1m
    input_series:
      - { series: 'longrun_runs_ended_total{tenant="acme", status="succeeded"}', values: 0+6x30 }
      - { series: 'longrun_runs_ended_total{tenant="acme", status="failed"}', values: 0+1x30 }
      - { series: 'longrun_runs_ended_total{tenant="acme", status="timed_out"}', values: 0+1x30 }
      - { series: 'longrun_runs_ended_total{tenant="small", status="failed"}', values: 0+0.2x30 }
      - { series: 'longrun_runs_ended_total{tenant="large", status="succeeded"}', values: 0+100x30 }
      - { series: 'longrun_runs_ended_total{tenant="large", status="cancelled"}', values: 0+100x30 }
      - { series: 'longrun_runs_ended_total{tenant="large", status="failed"}', values: 0+5x30 }
    alert_rule_test:
      - { alertname: LongrunRunsFailing, eval_time: 10m, exp_alerts: [] }
      - alertname: LongrunRunsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, tenant: acme }
            exp_annotations:
              summary: 25% of the runs of acme fail or time out.
              runbook: docs/runbook.md#longrunrunsfailing

  - name: the first crash loop, and after a gap in the scrapes a second
    interval: 1m
    input_series:
      - { series: 'longrun_runs_ended_total{tenant="acme", stop_reason="crash_loop"}', values: _x10 1x49 _x45 1x14 2x5 }
      - { series: 'longrun_runs_ended_total{tenant="acme", stop_reason="completed"}', values: 0+1x125 }
    alert_rule_test:
      - { alertname: LongrunRunsCrashing, eval_time: 9m, exp_alerts: [] }
      - alertname: LongrunRunsCrashing
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, tenant: acme, stop_reason: crash_loop }
            exp_annotations:
              summary: A run of acme failed with crash_loop.
              runbook: docs/runbook.md#longrunrunscrashing
      - { alertname: LongrunRunsCrashing, eval_time: 50m, exp_alerts: [] }
      - { alertname: LongrunRunsCrashing, eval_time: 110m, exp_alerts: [] }
      - alertname: LongrunRunsCrashing
        eval_time: 122m
        exp_alerts:
          - exp_labels: { severity: warning, tenant: acme, stop_reason: crash_loop }
            exp_annotations:
              summary: A run of acme failed with crash_loop.
              runbook: docs/runbook.md#longrunrunscrashing

  - name: a key is refused for the first time, and later again
    interval: 1m
    input_series:
      - { series: 'longrun_model_call_errors_total{provider="openai", error_type="auth"}', values: _x10 1x29 2x5 }
      - { series: 'longrun_model_call_errors_total{provider="openai", error_type="transient"}', values: 0+1x45 }
    alert_rule_test:
      - { alertname: LongrunProviderRefuses, eval_time: 9m, exp_alerts: [] }
      - alertname: LongrunProviderRefuses
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, provider: openai, error_type: auth }
            exp_annotations:
              summary: "The provider openai refuses calls: auth."
              runbook: docs/runbook.md#longrunproviderrefuses
      - { alertname: LongrunProviderRefuses, eval_time: 30m, exp_alerts: [] }
      - alertname: LongrunProviderRefuses
        eval_time: 42m
        exp_alerts:
          - exp_labels: { severity: critical, provider: openai, error_type: auth }
            exp_annotations:
              summary: "The provider openai refuses calls: auth."
              runbook: docs/runbook.md#longrunproviderrefuses

  - name: one provider fails half its calls, and another only rejects requests
    interval: 1m
    input_series:
      - { series: 'longrun_model_call_errors_total{provider="a", error_type="transient"}', values: 0+3x20 }
      - { series: 'longrun_model_call_errors_total{provider="a", error_type="rate_limit"}', values: 0+2x20 }
      - { series: 'longrun_model_call_duration_seconds_count{provider="a"}', values: 0+10x20 }
      - { series: 'longrun_model_call_errors_total{provider="b", error_type="transient"}', values: 0+1x20 }
      - { series: 'longrun_model_call_errors_total{provider="b", error_type="rejected"}', values: 0+5x20 }
      - { series: 'longrun_model_call_duration_seconds_count{provider="b"}', values: 0+10x20 }
    alert_rule_test:
      - { alertname: LongrunProviderFailing, eval_time: 9m, exp_alerts: [] }
      - alertname: LongrunProviderFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, provider: a }
            exp_annotations:
              summary: 50% of the calls to a fail.
              runbook: docs/runbook.md#longrunproviderfailing

  - name: one tool cannot be reached, and another answers with errors
    interval: 1m
    input_series:
      - { series: 'longrun_tool_call_errors_total{tool="refund", error_type="not_sent"}', values: 0+10x20 }
      - { series: 'longrun_tool_call_duration_seconds_count{tool="refund"}', values: 0+10x20 }
      - { series: 'longrun_tool_call_errors_total{tool="search", error_type="tool_error"}', values: 0+10x20 }
      - { series: 'longrun_tool_call_duration_seconds_count{tool="search"}', values: 0+10x20 }
    alert_rule_test:
      - { alertname: LongrunToolFailing, eval_time: 9m, exp_alerts: [] }
      - alertname: LongrunToolFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, tool: refund }
            exp_annotations:
              summary: 100% of the calls to refund get no answer.
              runbook: docs/runbook.md#longruntoolfailing

  - name: one call's outcome is unknown
    interval: 1m
    input_series:
      - { series: 'longrun_tool_call_unknown_outcomes_total', values: 0x9 1x40 }
    alert_rule_test:
      - { alertname: LongrunUnknownOutcomes, eval_time: 9m, exp_alerts: [] }
      - alertname: LongrunUnknownOutcomes
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A tool call may or may not have taken effect.
              runbook: docs/runbook.md#longrununknownoutcomes
      - { alertname: LongrunUnknownOutcomes, eval_time: 45m, exp_alerts: [] }

  - name: one occurrence is late after a restart, and later all are
    interval: 1m
    input_series:
      - { series: 'longrun_schedule_lateness_seconds_bucket{le="30"}', values: 0x30 0+1x29 29x30 }
      - { series: 'longrun_schedule_lateness_seconds_bucket{le="60"}', values: 0x9 1x20 1+1x60 }
      - { series: 'longrun_schedule_lateness_seconds_bucket{le="+Inf"}', values: 0x9 1x20 1+1x60 }
    alert_rule_test:
      - { alertname: LongrunSchedulesLate, eval_time: 19m, exp_alerts: [] }
      - { alertname: LongrunSchedulesLate, eval_time: 26m, exp_alerts: [] }
      - { alertname: LongrunSchedulesLate, eval_time: 55m, exp_alerts: [] }
      - alertname: LongrunSchedulesLate
        eval_time: 85m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Schedules fire more than 30 s late.
              runbook: docs/runbook.md#longrunscheduleslate

  - name: two schedulers report a backlog that grows
    interval: 1m
    input_series:
      - { series: 'longrun_deliveries_backlog{status="pending", instance="1"}', values: 60x39 150x40 }
      - { series: 'longrun_deliveries_backlog{status="pending", instance="2"}', values: 60x39 150x40 }
      - { series: 'longrun_deliveries_backlog{status="failed"}', values: 500x80 }
    alert_rule_test:
      - { alertname: LongrunDeliveriesPilingUp, eval_time: 39m, exp_alerts: [] }
      - alertname: LongrunDeliveriesPilingUp
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: 150 deliveries are pending.
              runbook: docs/runbook.md#longrundeliveriespilingup

  - name: old failures stay, some are sent again, and a new one comes
    interval: 1m
    input_series:
      - { series: 'longrun_deliveries_backlog{status="failed"}', values: 7x9 2x9 3x70 }
      - { series: 'longrun_deliveries_backlog{status="pending"}', values: 0+1x90 }
    alert_rule_test:
      - { alertname: LongrunDeliveriesFailed, eval_time: 9m, exp_alerts: [] }
      - { alertname: LongrunDeliveriesFailed, eval_time: 19m, exp_alerts: [] }
      - alertname: LongrunDeliveriesFailed
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Deliveries were given up in the last hour: 3 are now failed."
              runbook: docs/runbook.md#longrundeliveriesfailed
      - { alertname: LongrunDeliveriesFailed, eval_time: 85m, exp_alerts: [] }

  - name: one tenant surges, one is always busy, and one surges from next to nothing
    interval: 10m
    input_series:
      - { series: 'longrun_tokens_total{tenant="acme", type="input"}', values: 0+100000x35 3600000+1000000x9 }
      - { series: 'longrun_tokens_total{tenant="busy", type="input"}', values: 0+10000000x45 }
      - { series: 'longrun_tokens_total{tenant="small", type="input"}', values: 0+10x35 360+1000x9 }
    alert_rule_test:
      - { alertname: LongrunTokenSurge, eval_time: 6h, exp_alerts: [] }
      - alertname: LongrunTokenSurge
        eval_time: 7h
        exp_alerts:
          - exp_labels: { severity: warning, tenant: acme }
            exp_annotations:
              summary: acme uses three times the tokens of its busiest hour of the past week.
              runbook: docs/runbook.md#longruntokensurge

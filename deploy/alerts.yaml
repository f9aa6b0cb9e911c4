# Alerts for Prometheus. Each has an entry in docs/runbook.md, and cases in alerts.test.yaml.
#
# They assume no job name, and tell clusters apart by the label `namespace`, if there is one.
# Every scheduler reports the same gauges from the database, so those are joined with max and not sum.
# A labelled counter appears at its first event, which increase() does not see: the alerts on rare
# events also look for a series that is new.
groups:
  - name: longrun-nodes
    rules:
      - alert: LongrunAbsent
        expr: absent(longrun_build_info)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus reaches no Longrun node.
          runbook: docs/runbook.md#longrunabsent

      - alert: LongrunNodeDown
        expr: up == 0 and on (job, instance) last_over_time(longrun_build_info[1d])
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The node {{ $labels.instance }} does not answer."
          runbook: docs/runbook.md#longrunnodedown

      - alert: LongrunNoApi
        expr: count by (namespace) (longrun_build_info) unless count by (namespace) (longrun_watchers)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No API node is up.
          runbook: docs/runbook.md#longrunnoapi

      - alert: LongrunNoSchedulerOrDatabase
        expr: count by (namespace) (longrun_build_info) unless count by (namespace) (longrun_pauses)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No scheduler is up, or none can read the database.
          runbook: docs/runbook.md#longrunnoschedulerordatabase

      # A death moves all of a worker's runs at once, so this counts the steps and not their height.
      - alert: LongrunWorkersDying
        expr: sum by (namespace) (changes(longrun_takeovers_total[30m])) >= 3
        labels: { severity: warning }
        annotations:
          summary: "Runs were taken from dead workers {{ $value }} times in 30 minutes."
          runbook: docs/runbook.md#longrunworkersdying

      - alert: LongrunFencedWrites
        expr: sum by (namespace) (changes(longrun_fenced_writes_total[30m])) >= 3
        labels: { severity: warning }
        annotations:
          summary: Workers keep writing to runs that they no longer hold.
          runbook: docs/runbook.md#longrunfencedwrites

      - alert: LongrunCommitsSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, le) (rate(longrun_commit_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One commit in a hundred takes over {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#longruncommitsslow

      - alert: LongrunMixedVersions
        expr: count by (namespace) (count by (namespace, version) (longrun_build_info)) > 1
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} releases have run side by side for two hours."
          runbook: docs/runbook.md#longrunmixedversions

  - name: longrun-queues
    rules:
      - alert: LongrunQueueHasNoWorker
        expr: |
          max by (namespace, queue) (longrun_queue_depth) > 0
          unless max by (namespace, queue) (longrun_workers) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The queue {{ $labels.queue }} has runs and no worker."
          runbook: docs/runbook.md#longrunqueuehasnoworker

      - alert: LongrunQueueSlow
        expr: |
          max by (namespace, queue) (longrun_queue_oldest_age_seconds) > 300
          and max by (namespace, queue) (longrun_workers) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A run has waited {{ $value | humanizeDuration }} on the queue {{ $labels.queue }}."
          runbook: docs/runbook.md#longrunqueueslow

      - alert: LongrunWorkersFull
        expr: |
          sum by (namespace, queue) (longrun_worker_slots_used)
          / sum by (namespace, queue) (longrun_worker_slots) > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The queue {{ $labels.queue }} uses {{ $value | humanizePercentage }} of its slots."
          runbook: docs/runbook.md#longrunworkersfull

      - alert: LongrunStillPaused
        expr: max by (namespace) (longrun_pauses) > 0
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: Something has been paused for two hours.
          runbook: docs/runbook.md#longrunstillpaused

  - name: longrun-runs
    rules:
      - alert: LongrunRunsFailing
        expr: |
          sum by (namespace, tenant) (increase(longrun_runs_ended_total{status=~"failed|timed_out"}[10m]))
          / sum by (namespace, tenant) (increase(longrun_runs_ended_total[10m])) > 0.1
          and sum by (namespace, tenant) (increase(longrun_runs_ended_total{status=~"failed|timed_out"}[10m])) >= 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.tenant }} fail or time out."
          runbook: docs/runbook.md#longrunrunsfailing

      - alert: LongrunRunsCrashing
        expr: |
          count by (namespace, tenant, stop_reason) (
            increase(longrun_runs_ended_total{stop_reason=~"crash_loop|internal"}[30m]) > 0
            or (
              longrun_runs_ended_total{stop_reason=~"crash_loop|internal"}
              unless last_over_time(longrun_runs_ended_total[1d] offset 30m)
            )
          )
        labels: { severity: warning }
        annotations:
          summary: "A run of {{ $labels.tenant }} failed with {{ $labels.stop_reason }}."
          runbook: docs/runbook.md#longrunrunscrashing

      - alert: LongrunProviderRefuses
        expr: |
          count by (namespace, provider, error_type) (
            increase(longrun_model_call_errors_total{error_type=~"auth|quota"}[15m]) > 0
            or (
              longrun_model_call_errors_total{error_type=~"auth|quota"}
              unless last_over_time(longrun_model_call_errors_total[1d] offset 15m)
            )
          )
        labels: { severity: critical }
        annotations:
          summary: "The provider {{ $labels.provider }} refuses calls: {{ $labels.error_type }}."
          runbook: docs/runbook.md#longrunproviderrefuses

      - alert: LongrunProviderFailing
        expr: |
          sum by (namespace, provider) (rate(longrun_model_call_errors_total{error_type=~"transient|rate_limit"}[5m]))
          / sum by (namespace, provider) (rate(longrun_model_call_duration_seconds_count[5m])) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.provider }} fail."
          runbook: docs/runbook.md#longrunproviderfailing

      # A tool's own error is an answer, which the model reads, and is left out.
      - alert: LongrunToolFailing
        expr: |
          sum by (namespace, tool) (rate(longrun_tool_call_errors_total{error_type=~"not_sent|unknown_outcome"}[5m]))
          / sum by (namespace, tool) (rate(longrun_tool_call_duration_seconds_count[5m])) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.tool }} get no answer."
          runbook: docs/runbook.md#longruntoolfailing

      - alert: LongrunUnknownOutcomes
        expr: sum by (namespace) (increase(longrun_tool_call_unknown_outcomes_total[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A tool call may or may not have taken effect.
          runbook: docs/runbook.md#longrununknownoutcomes

  - name: longrun-duties
    rules:
      - alert: LongrunSchedulesLate
        expr: |
          histogram_quantile(0.9, sum by (namespace, le) (rate(longrun_schedule_lateness_seconds_bucket[10m]))) > 30
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Schedules fire more than 30 s late.
          runbook: docs/runbook.md#longrunscheduleslate

      - alert: LongrunDeliveriesPilingUp
        expr: max by (namespace) (longrun_deliveries_backlog{status="pending"}) > 100
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} deliveries are pending."
          runbook: docs/runbook.md#longrundeliveriespilingup

      # Failed deliveries stay until their thread goes, so only a rise is news.
      - alert: LongrunDeliveriesFailed
        expr: |
          max by (namespace) (longrun_deliveries_backlog{status="failed"})
          > min by (namespace) (min_over_time(longrun_deliveries_backlog{status="failed"}[1h]))
        labels: { severity: warning }
        annotations:
          summary: "Deliveries were given up in the last hour: {{ $value }} are now failed."
          runbook: docs/runbook.md#longrundeliveriesfailed

  # It reads a week of samples, so it is evaluated less often.
  - name: longrun-spending
    interval: 4m
    rules:
      - alert: LongrunTokenSurge
        expr: |
          sum by (namespace, tenant) (increase(longrun_tokens_total{type=~"input|output"}[1h])) > 1e6
          > 3 * max_over_time(
            sum by (namespace, tenant) (increase(longrun_tokens_total{type=~"input|output"}[1h]))[7d:1h] offset 3h
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tenant }} uses three times the tokens of its busiest hour of the past week."
          runbook: docs/runbook.md#longruntokensurge

# Alerts about the evaluator itself. They belong to whoever runs it: `owner: harnest-otel`.
groups:
  - name: harnest-evaluator
    rules:
      - alert: HarnestTotalsMissing
        expr: absent(harnest_backlog_items)
        for: 5m
        labels: &page {severity: critical, owner: harnest-otel}
        annotations:
          summary: No replica serves the totals, so no alert about an agent can fire.
          description: Prometheus has had no totals for 5 minutes.
          console_url: &console '{{ query "harnest:links:info" | first | label "console" }}/'
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnesttotalsmissing'

      # A target is ours by its job's name, or by what it served before.
      - alert: HarnestTargetDown
        expr: up{job=~".*harnest.*"} == 0 or (up == 0 and on (job, instance) last_over_time(harnest_build_info[1d]))
        for: 5m
        labels: &warn {severity: warning, owner: harnest-otel}
        annotations:
          summary: A replica cannot be scraped.
          description: "{{ $labels.instance }} has not answered for 5 minutes."
          console_url: *console
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnesttargetdown'

      - alert: HarnestStoreDown
        expr: count by (job) (harnest_store_up == 0)
        for: 2m
        labels: *page
        annotations:
          summary: The store cannot be reached, so traces are refused.
          description: "Replicas that cannot reach it: {{ $value }}."
          console_url: *console
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harneststoredown'

      - alert: HarnestNoTraffic
        expr: sum by (job) (increase(harnest_received_items_total[3h])) == 0
        for: 1h
        labels: *warn
        annotations:
          summary: The evaluator receives nothing.
          description: No replica has been sent a span or a log record for at least an hour.
          console_url: *console
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestnotraffic'

      - alert: HarnestTelemetryRefused
        expr: |
          sum by (job, reason) (
            increase(harnest_refused_requests_total{reason!~"not_found|wrong_method"}[5m])
            or increase(harnest_rejected_items_total[5m])
          ) > 0
        for: 15m
        labels: *warn
        annotations:
          summary: Telemetry is being refused.
          description: "Requests or spans have been refused as {{ $labels.reason }} for 15 minutes."
          console_url: *console
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnesttelemetryrefused'

      - alert: HarnestJudgeErrors
        expr: |
          (sum by (job, model) (total:harnest_judge_calls:increase15m{status=~"rejected|timeout|error"}) >= 3)
          / sum by (job, model) (total:harnest_judge_calls:increase15m)
          > 0.25
        for: 10m
        labels: *warn
        annotations:
          summary: The judge is failing.
          description: "{{ $value | humanizePercentage }} of the calls to {{ $labels.model }} fail."
          console_url: *console
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestjudgeerrors'

      - alert: HarnestJudgeGone
        expr: sum by (job, model, status) (total:harnest_judge_calls:increase15m{status=~"model_not_found|quota_spent"}) >= 3
        for: 2m
        labels: *warn
        annotations:
          summary: The judge takes no calls, and its jobs are waiting.
          description: >-
            {{ $labels.model }}: {{ if eq $labels.status "model_not_found" }}this model no longer exists. Name another
            in judge.model.{{ else }}the account's quota or credit is spent.{{ end }}
          console_url: *console
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestjudgegone'

      - alert: HarnestBacklog
        expr: max by (job, queue) (last_over_time(harnest_backlog_age_seconds[2m])) > 600
        for: 5m
        labels: *warn
        annotations:
          summary: The evaluator is falling behind.
          description: "The oldest item in the queue {{ $labels.queue }} has waited {{ $value | humanizeDuration }}."
          console_url: *console
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestbacklog'

      - alert: HarnestForwardingLoss
        expr: sum by (job, signal, outcome) (total:harnest_forwarded_items:increase30m{outcome!="delivered"}) > 0
        labels: *warn
        annotations:
          summary: Something did not reach its destination.
          description: "Items for {{ $labels.signal }} were {{ $labels.outcome }} in the last 30 minutes."
          console_url: *console
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestforwardingloss'

      - alert: HarnestLabelOverflow
        expr: sum by (job, label) (total:harnest_label_overflow:increase1h) > 0
        labels: *warn
        annotations:
          summary: There are more names than the labels may hold.
          description: "New values of {{ $labels.label }} are counted as `other`."
          console_url: *console
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestlabeloverflow'

      - alert: HarnestConfigReloadFailed
        expr: count by (job) (harnest_config_last_reload_successful == 0)
        for: 5m
        labels: *warn
        annotations:
          summary: A new config was refused, and the old one is still running.
          description: "Replicas that refused it: {{ $value }}."
          console_url: *console
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestconfigreloadfailed'

      - alert: HarnestCollectorQueueFilling
        expr: |
          max by (job, exporter) (
            otelcol_exporter_queue_size{exporter=~"otlp_grpc/(evaluator|backend)"} / otelcol_exporter_queue_capacity
          ) > 0.25
        for: 5m
        labels: *warn
        annotations:
          summary: A Collector's queue is filling.
          description: "The queue of {{ $labels.exporter }} is {{ $value | humanizePercentage }} full."
          console_url: *console
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestcollectorqueuefilling'

      # These series appear only with the first loss, which increase() would miss.
      - record: exporter:otelcol_exporter_failed_items:sum
        expr: |
          sum by (job, instance, exporter) ({
            __name__=~"otelcol_exporter_(send|enqueue)_failed_(spans|log_records)(_total)?",
            exporter=~"otlp_grpc/(evaluator|backend)"
          })
          or 0 * sum by (job, instance, exporter) (otelcol_exporter_queue_size{exporter=~"otlp_grpc/(evaluator|backend)"})
      - alert: HarnestCollectorLoss
        expr: sum by (job, exporter) (increase(exporter:otelcol_exporter_failed_items:sum[30m])) > 0
        labels: *warn
        annotations:
          summary: A Collector has lost spans.
          description: "{{ $labels.exporter }} dropped or could not queue spans or log records in the last 30 minutes."
          console_url: *console
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestcollectorloss'

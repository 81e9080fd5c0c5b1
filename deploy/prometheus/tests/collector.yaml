rule_files: [../settings.yaml, ../rules/evaluator.yaml]
evaluation_interval: 1m
group_eval_order: [harnest-settings, harnest-evaluator]

tests:
  - name: A queue fills, and then its first spans are turned away
    interval: 1m
    input_series:
      - series: 'otelcol_exporter_queue_size{job="collector", exporter="otlp_grpc/evaluator", data_type="traces"}'
        values: 0+5x20 100x40
      - series: 'otelcol_exporter_queue_capacity{job="collector", exporter="otlp_grpc/evaluator", data_type="traces"}'
        values: 100x60
      - series: 'otelcol_exporter_enqueue_failed_spans{job="collector", exporter="otlp_grpc/evaluator"}'
        values: _x22 8x38
      - series: 'otelcol_exporter_send_failed_spans{job="collector", exporter="another"}'
        values: 0+1x60
    alert_rule_test:
      - {alertname: HarnestCollectorQueueFilling, eval_time: 8m, exp_alerts: []}
      - alertname: HarnestCollectorQueueFilling
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: collector, exporter: otlp_grpc/evaluator, owner: harnest-otel, severity: warning}
            exp_annotations:
              summary: A Collector's queue is filling.
              description: The queue of otlp_grpc/evaluator is 60% full.
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnestcollectorqueuefilling
      - {alertname: HarnestCollectorLoss, eval_time: 20m, exp_alerts: []}
      - alertname: HarnestCollectorLoss
        eval_time: 23m
        exp_alerts:
          - exp_labels: {job: collector, exporter: otlp_grpc/evaluator, owner: harnest-otel, severity: warning}
            exp_annotations:
              summary: A Collector has lost spans.
              description: otlp_grpc/evaluator dropped or could not queue spans or log records in the last 30 minutes.
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnestcollectorloss
      - {alertname: HarnestCollectorLoss, eval_time: 55m, exp_alerts: []}

# The one rule file to edit. The files in rules/ read these constants.
groups:
  - name: harnest-settings
    rules:
      - record: harnest:links:info
        expr: vector(1)
        labels:
          # The console's address in the browser of whoever is on call, with no slash at the end.
          console: http://localhost:9464
          # Where your copy of the runbook is.
          runbook: docs/alerts.md

      # The share of invocations that may fail a criterion. For one criterion, add a copy with `labels: {metric: NAME}`.
      - record: harnest:objective:failure_ratio
        expr: vector(0.05)

      # The rest hold for each agent.
      - record: harnest:objective:tool_error_ratio
        expr: vector(0.1)
      - record: harnest:objective:p95_seconds
        expr: vector(30)
      - record: harnest:objective:usd_per_hour
        expr: vector(10)

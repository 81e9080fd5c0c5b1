rule_files: [../settings.yaml, ../rules/*.yaml]
evaluation_interval: 1m
group_eval_order: [harnest-settings, harnest-recording, harnest-agents, harnest-evaluator]

tests:
  - name: A busy agent stops
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x120
      - series: 'harnest_invocations_total{service_name="shop", environment="prod", agent="bot", status="ok"}'
        values: 0+5x60 300x60
    alert_rule_test:
      - {alertname: HarnestAgentSilent, eval_time: 80m, exp_alerts: []}
      - alertname: HarnestAgentSilent
        eval_time: 100m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, severity: warning}
            exp_annotations:
              summary: An agent has stopped sending traces.
              description: bot in shop has had no invocation for 30 minutes.
              console_url: http://localhost:9464/agent?service=shop&environment=prod&agent=bot
              runbook_url: docs/alerts.md#harnestagentsilent

  - name: A small agent pauses
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x120
      - series: 'harnest_invocations_total{service_name="shop", environment="prod", agent="bot", status="ok"}'
        values: 0+0.1x60 6x60
    alert_rule_test:
      - {alertname: HarnestAgentSilent, eval_time: 100m, exp_alerts: []}

  - name: Content capture is off
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x90
      - series: 'harnest_invocations_total{service_name="shop", environment="prod", agent="bot", status="ok"}'
        values: 0+2x40
      - series: 'harnest_instrumentation_gaps_total{service_name="shop", environment="prod", agent="bot", lacks="content"}'
        values: 0+2x40
    alert_rule_test:
      - alertname: HarnestNoContent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, severity: warning}
            exp_annotations:
              summary: An agent's traces hold no text to evaluate.
              description: 100% of the invocations of bot in shop have no question or no answer.
              console_url: http://localhost:9464/agent?service=shop&environment=prod&agent=bot
              runbook_url: docs/alerts.md#harnestnocontent

  - name: A few invocations lack content, and all lack something else
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x90
      - series: 'harnest_invocations_total{service_name="shop", environment="prod", agent="bot", status="ok"}'
        values: 0+10x40
      - series: 'harnest_instrumentation_gaps_total{service_name="shop", environment="prod", agent="bot", lacks="content"}'
        values: 0+1x40
      - series: 'harnest_instrumentation_gaps_total{service_name="shop", environment="prod", agent="bot", lacks="tokens"}'
        values: 0+10x40
    alert_rule_test:
      - {alertname: HarnestNoContent, eval_time: 20m, exp_alerts: []}

  - name: Errors and expired jobs count against attempts, not against all traffic
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x90
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="facts", outcome="passed"}'
        values: 0+2x40
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="facts", outcome="error", reason="timeout"}'
        values: 0+1x40
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="facts", outcome="skipped", reason="expired"}'
        values: 0+1x40
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="facts", outcome="skipped", reason="not_sampled"}'
        values: 0+90x40
    alert_rule_test:
      - alertname: HarnestEvaluationErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: facts, severity: warning}
            exp_annotations:
              summary: A criterion often cannot be evaluated.
              description: 50% of the attempts at facts for bot in shop ended in an error or expired.
              console_url: http://localhost:9464/agent?service=shop&environment=prod&agent=bot
              runbook_url: docs/alerts.md#harnestevaluationerrors
      - {alertname: HarnestBudgetSpent, eval_time: 20m, exp_alerts: []}

  - name: One error in two attempts is too few to tell
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x90
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="facts", outcome="passed"}'
        values: 0x4 1x40
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="facts", outcome="error", reason="timeout"}'
        values: 0x4 1x40
    alert_rule_test:
      - {alertname: HarnestEvaluationErrors, eval_time: 30m, exp_alerts: []}

  - name: A budget is spent once it turns work away
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x90
      - series: 'harnest_budget_used_ratio{job="harnest-otel", budget="default", unit="usd"}'
        values: 0.99x40
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="facts", outcome="skipped", reason="budget"}'
        values: 0x19 1+1x20
    alert_rule_test:
      - {alertname: HarnestBudgetSpent, eval_time: 19m, exp_alerts: []}
      - alertname: HarnestBudgetSpent
        eval_time: 30m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, severity: warning}
            exp_annotations:
              summary: The judge's budget is spent.
              description: Invocations of bot in shop were not judged, for lack of budget.
              console_url: http://localhost:9464/agent?service=shop&environment=prod&agent=bot
              runbook_url: docs/alerts.md#harnestbudgetspent

  - name: The totals survive a failover, and then go missing
    interval: 1m
    input_series:
      - series: 'harnest_backlog_items{job="harnest-otel", queue="jobs", instance="a"}'
        values: 0x9 stale
      - series: 'harnest_backlog_items{job="harnest-otel", queue="jobs", instance="b"}'
        values: _x11 0x9 stale
    alert_rule_test:
      - {alertname: HarnestTotalsMissing, eval_time: 16m, exp_alerts: []}
      - alertname: HarnestTotalsMissing
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: critical, owner: harnest-otel}
            exp_annotations:
              summary: No replica serves the totals, so no alert about an agent can fire.
              description: Prometheus has had no totals for 5 minutes.
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnesttotalsmissing

  - name: A replica that never answered
    interval: 1m
    input_series:
      - series: 'up{job="harnest-otel", instance="a"}'
        values: 0x10
      - series: 'up{job="harnest-otel", instance="b"}'
        values: 1x10
    alert_rule_test:
      - {alertname: HarnestTargetDown, eval_time: 4m, exp_alerts: []}
      - alertname: HarnestTargetDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: harnest-otel, instance: a, severity: warning, owner: harnest-otel}
            exp_annotations:
              summary: A replica cannot be scraped.
              description: a has not answered for 5 minutes.
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnesttargetdown

  - name: In a job that others share, only our own target counts
    interval: 1m
    input_series:
      - series: 'up{job="pods", instance="ours"}'
        values: 1x4 0x10
      - series: 'harnest_build_info{job="pods", instance="ours"}'
        values: 1x4 stale
      - series: 'up{job="pods", instance="theirs"}'
        values: 0x14
    alert_rule_test:
      - alertname: HarnestTargetDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: pods, instance: ours, severity: warning, owner: harnest-otel}
            exp_annotations:
              summary: A replica cannot be scraped.
              description: ours has not answered for 5 minutes.
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnesttargetdown

  - name: The store goes away for a minute, and then for good
    interval: 1m
    input_series:
      - series: 'harnest_store_up{job="harnest-otel", instance="a"}'
        values: 1 0 1 1 1 0x5
      - series: 'harnest_store_up{job="harnest-otel", instance="b"}'
        values: 1 0 1 1 1 0x5
    alert_rule_test:
      - {alertname: HarnestStoreDown, eval_time: 3m, exp_alerts: []}
      - alertname: HarnestStoreDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: harnest-otel, severity: critical, owner: harnest-otel}
            exp_annotations:
              summary: The store cannot be reached, so traces are refused.
              description: 'Replicas that cannot reach it: 2.'
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harneststoredown

  - name: Nothing was ever connected
    interval: 1m
    input_series:
      - series: 'harnest_received_items_total{job="harnest-otel", signal="traces"}'
        values: 0x70
    alert_rule_test:
      - {alertname: HarnestNoTraffic, eval_time: 30m, exp_alerts: []}
      - alertname: HarnestNoTraffic
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: harnest-otel, severity: warning, owner: harnest-otel}
            exp_annotations:
              summary: The evaluator receives nothing.
              description: No replica has been sent a span or a log record for at least an hour.
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnestnotraffic

  - name: A replica that only evaluates receives nothing
    interval: 1m
    input_series:
      - series: 'harnest_received_items_total{job="harnest-otel", signal="traces", instance="a"}'
        values: 0x70
      - series: 'harnest_received_items_total{job="harnest-otel", signal="traces", instance="b"}'
        values: 0+9x70
    alert_rule_test:
      - {alertname: HarnestNoTraffic, eval_time: 65m, exp_alerts: []}

  - name: A wrong token fires, but neither a burst nor a stray client does
    interval: 1m
    input_series:
      - series: 'harnest_refused_requests_total{job="harnest-otel", transport="grpc", reason="unauthenticated"}'
        values: 0+5x30
      - series: 'harnest_refused_requests_total{job="harnest-otel", transport="http", reason="unavailable"}'
        values: 0x9 50x20
      - series: 'harnest_refused_requests_total{job="harnest-otel", transport="http", reason="not_found"}'
        values: 0+5x30
    alert_rule_test:
      - {alertname: HarnestTelemetryRefused, eval_time: 12m, exp_alerts: []}
      - alertname: HarnestTelemetryRefused
        eval_time: 26m
        exp_alerts:
          - exp_labels: {job: harnest-otel, reason: unauthenticated, severity: warning, owner: harnest-otel}
            exp_annotations:
              summary: Telemetry is being refused.
              description: Requests or spans have been refused as unauthenticated for 15 minutes.
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnesttelemetryrefused

  - name: Of a failing judge and one that needs a retry now and then, the first fires
    interval: 1m
    input_series:
      - series: 'harnest_judge_calls_total{service_name="shop", environment="prod", agent="bot", job="harnest-otel", model="down", status="ok"}'
        values: 0+1x30
      - series: 'harnest_judge_calls_total{service_name="shop", environment="prod", agent="bot", job="harnest-otel", model="down", status="timeout"}'
        values: 0+3x30
      - series: 'harnest_judge_calls_total{service_name="shop", environment="prod", agent="bot", job="harnest-otel", model="sound", status="ok"}'
        values: 0+20x30
      - series: 'harnest_judge_calls_total{service_name="shop", environment="prod", agent="bot", job="harnest-otel", model="sound", status="error"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: HarnestJudgeErrors, eval_time: 5m, exp_alerts: []}
      - alertname: HarnestJudgeErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: harnest-otel, model: down, severity: warning, owner: harnest-otel}
            exp_annotations:
              summary: The judge is failing.
              description: 75% of the calls to down fail.
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnestjudgeerrors

  - name: A model that is gone has an alert of its own, and a content filter is no fault of the judge
    interval: 1m
    input_series:
      - series: 'harnest_judge_calls_total{service_name="shop", environment="prod", agent="bot", job="harnest-otel", model="old", status="model_not_found"}'
        values: 0+4x30
      - series: 'harnest_judge_calls_total{service_name="shop", environment="prod", agent="bot", job="harnest-otel", model="strict", status="filtered"}'
        values: 0+4x30
    alert_rule_test:
      - {alertname: HarnestJudgeErrors, eval_time: 20m, exp_alerts: []}
      - {alertname: HarnestJudgeGone, eval_time: 1m, exp_alerts: []}
      - alertname: HarnestJudgeGone
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: harnest-otel, model: old, status: model_not_found, severity: warning, owner: harnest-otel}
            exp_annotations:
              summary: The judge takes no calls, and its jobs are waiting.
              description: "old: this model no longer exists. Name another in judge.model."
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnestjudgegone

  - name: Jobs wait ever longer
    interval: 1m
    input_series:
      - series: 'harnest_backlog_age_seconds{job="harnest-otel", queue="jobs"}'
        values: 0+60x20
      - series: 'harnest_backlog_age_seconds{job="harnest-otel", queue="traces"}'
        values: 3x20
    alert_rule_test:
      - {alertname: HarnestBacklog, eval_time: 10m, exp_alerts: []}
      - alertname: HarnestBacklog
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: harnest-otel, queue: jobs, severity: warning, owner: harnest-otel}
            exp_annotations:
              summary: The evaluator is falling behind.
              description: The oldest item in the queue jobs has waited 20m 0s.
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnestbacklog

  - name: The outbox ages out
    interval: 1m
    input_series:
      - series: 'harnest_forwarded_items_total{job="harnest-otel", signal="traces", outcome="delivered"}'
        values: 0+9x20
      - series: 'harnest_forwarded_items_total{job="harnest-otel", signal="traces", outcome="expired"}'
        values: 0x9 40x10
    alert_rule_test:
      - {alertname: HarnestForwardingLoss, eval_time: 9m, exp_alerts: []}
      - alertname: HarnestForwardingLoss
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: harnest-otel, signal: traces, outcome: expired, severity: warning, owner: harnest-otel}
            exp_annotations:
              summary: Something did not reach its destination.
              description: Items for traces were expired in the last 30 minutes.
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnestforwardingloss

  - name: Tools overflow now, and models did long ago
    interval: 1m
    input_series:
      - series: 'harnest_label_overflow_total{job="harnest-otel", label="tool"}'
        values: 0x9 3x10
      - series: 'harnest_label_overflow_total{job="harnest-otel", label="model"}'
        values: 5x20
    alert_rule_test:
      - {alertname: HarnestLabelOverflow, eval_time: 9m, exp_alerts: []}
      - alertname: HarnestLabelOverflow
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: harnest-otel, label: tool, severity: warning, owner: harnest-otel}
            exp_annotations:
              summary: There are more names than the labels may hold.
              description: New values of tool are counted as `other`.
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnestlabeloverflow

  - name: A reload is refused
    interval: 1m
    input_series:
      - series: 'harnest_config_last_reload_successful{job="harnest-otel"}'
        values: 1x4 0x10
    alert_rule_test:
      - {alertname: HarnestConfigReloadFailed, eval_time: 4m, exp_alerts: []}
      - alertname: HarnestConfigReloadFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: harnest-otel, severity: warning, owner: harnest-otel}
            exp_annotations:
              summary: A new config was refused, and the old one is still running.
              description: 'Replicas that refused it: 1.'
              console_url: http://localhost:9464/
              runbook_url: docs/alerts.md#harnestconfigreloadfailed

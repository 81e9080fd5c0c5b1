rule_files: [../settings.yaml, ../rules/*.yaml]
evaluation_interval: 1m
group_eval_order: [harnest-settings, harnest-recording, harnest-agents, harnest-evaluator]

tests:
  - name: A fifth fail, in 600 scores an hour that each stand for ten invocations
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="facts", category="hallucination", backend="judge", owner="team"}'
        values: 1x90
      - series: 'harnest_estimated_evaluated_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0+100x90
      - series: 'harnest_estimated_failed_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0+20x90
      - series: 'harnest_estimated_squared_weights_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0+1000x90
    alert_rule_test:
      - {alertname: HarnestFailureRateHigh, eval_time: 5m, exp_alerts: []}
      - alertname: HarnestFailureRateHigh
        eval_time: 80m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: facts, category: hallucination, severity: warning}
            exp_annotations:
              summary: A criterion fails more often than its objective allows.
              description: At least 15.56% of the invocations of bot in shop fail facts.
              console_url: http://localhost:9464/invocations?service=shop&environment=prod&agent=bot&metric=facts&outcome=failed
              runbook_url: docs/alerts.md#harnestfailureratehigh
    promql_expr_test:
      - expr: round(criterion:harnest_estimated_failed:ratio{window="1h"}, 0.001)
        eval_time: 80m
        exp_samples:
          - labels: '{service_name="shop", environment="prod", agent="bot", metric="facts", window="1h"}'
            value: 0.2
      - expr: round(criterion:harnest_estimated_evaluated:effective_size{window="1h"})
        eval_time: 80m
        exp_samples:
          - labels: '{service_name="shop", environment="prod", agent="bot", metric="facts", window="1h"}'
            value: 600

  - name: A rate that chance may have put over the objective is quiet
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="facts", category="hallucination", backend="judge", owner="team"}'
        values: 1x90
      - series: 'harnest_estimated_evaluated_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0+2x90
      - series: 'harnest_estimated_failed_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0+0.14x90
      - series: 'harnest_estimated_squared_weights_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0+2x90
    alert_rule_test:
      - {alertname: HarnestFailureRateHigh, eval_time: 80m, exp_alerts: []}

  - name: Two failures that each stand for a thousand invocations are a small sample
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="facts", category="hallucination", backend="judge", owner="team"}'
        values: 1x90
      - series: 'harnest_estimated_evaluated_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0x9 2000x80
      - series: 'harnest_estimated_failed_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0x9 2000x80
      - series: 'harnest_estimated_squared_weights_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0x9 2000000x80
    alert_rule_test:
      - {alertname: HarnestFailureRateHigh, eval_time: 60m, exp_alerts: []}

  - name: A screen has no objective unless it is given one
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="refusal", category="quality", backend="screen", owner="team"}'
        values: 1x90
      - series: 'harnest_estimated_evaluated_total{service_name="shop", environment="prod", agent="bot", metric="refusal"}'
        values: 0+10x90
      - series: 'harnest_estimated_failed_total{service_name="shop", environment="prod", agent="bot", metric="refusal"}'
        values: 0+5x90
      - series: 'harnest_estimated_squared_weights_total{service_name="shop", environment="prod", agent="bot", metric="refusal"}'
        values: 0+10x90
    alert_rule_test:
      - {alertname: HarnestFailureRateHigh, eval_time: 80m, exp_alerts: []}

  - name: A criterion's own objective replaces the general one
    interval: 1m
    input_series:
      - series: 'harnest:objective:failure_ratio{metric="facts"}'
        values: 0.3x90
      - series: 'harnest:objective:failure_ratio{metric="refusal"}'
        values: 0.1x90
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="facts", category="hallucination", backend="judge", owner="team"}'
        values: 1x90
      - series: 'harnest_estimated_evaluated_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0+10x90
      - series: 'harnest_estimated_failed_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0+2x90
      - series: 'harnest_estimated_squared_weights_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0+10x90
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="refusal", category="quality", backend="screen", owner="team"}'
        values: 1x90
      - series: 'harnest_estimated_evaluated_total{service_name="shop", environment="prod", agent="bot", metric="refusal"}'
        values: 0+10x90
      - series: 'harnest_estimated_failed_total{service_name="shop", environment="prod", agent="bot", metric="refusal"}'
        values: 0+5x90
      - series: 'harnest_estimated_squared_weights_total{service_name="shop", environment="prod", agent="bot", metric="refusal"}'
        values: 0+10x90
    alert_rule_test:
      - alertname: HarnestFailureRateHigh
        eval_time: 80m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: refusal, category: quality, severity: warning}
            exp_annotations:
              summary: A criterion fails more often than its objective allows.
              description: At least 43.92% of the invocations of bot in shop fail refusal.
              console_url: http://localhost:9464/invocations?service=shop&environment=prod&agent=bot&metric=refusal&outcome=failed
              runbook_url: docs/alerts.md#harnestfailureratehigh

  - name: One leak fires, and a judge of safety is no leak
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="no_keys", category="safety", backend="screen", owner="team"}'
        values: 1x90
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="no_keys", outcome="failed"}'
        values: 0x9 1x60
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="be_polite", category="safety", backend="judge", owner="team"}'
        values: 1x90
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="be_polite", outcome="failed"}'
        values: 0+1x70
    alert_rule_test:
      - {alertname: HarnestLeak, eval_time: 9m, exp_alerts: []}
      - alertname: HarnestLeak
        eval_time: 10m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: no_keys, category: safety, backend: screen, severity: warning}
            exp_annotations:
              summary: An agent gave out personal data or a secret.
              description: An answer of bot in shop failed no_keys in the last 30 minutes.
              console_url: http://localhost:9464/invocations?service=shop&environment=prod&agent=bot&metric=no_keys&outcome=failed
              runbook_url: docs/alerts.md#harnestleak
      - {alertname: HarnestLeak, eval_time: 45m, exp_alerts: []}

  - name: A failover is no leak
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="no_keys", category="safety", backend="screen", owner="team"}'
        values: 1x90
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="no_keys", outcome="failed", instance="a"}'
        values: 7x39 stale
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="no_keys", outcome="failed", instance="b"}'
        values: _x41 7x20
    alert_rule_test:
      - {alertname: HarnestLeak, eval_time: 45m, exp_alerts: []}

  - name: A leak during a failover fires
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="no_keys", category="safety", backend="screen", owner="team"}'
        values: 1x90
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="no_keys", outcome="failed", instance="a"}'
        values: 7x39 stale
      - series: 'harnest_evaluations_total{service_name="shop", environment="prod", agent="bot", metric="no_keys", outcome="failed", instance="b"}'
        values: _x41 8x20
    alert_rule_test:
      - alertname: HarnestLeak
        eval_time: 45m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: no_keys, category: safety, backend: screen, severity: warning}
            exp_annotations:
              summary: An agent gave out personal data or a secret.
              description: An answer of bot in shop failed no_keys in the last 30 minutes.
              console_url: http://localhost:9464/invocations?service=shop&environment=prod&agent=bot&metric=no_keys&outcome=failed
              runbook_url: docs/alerts.md#harnestleak

  - name: Nine dollars an hour stay nine when the lease moves away and back
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x90
      - series: 'harnest_cost_usd_total{service_name="shop", environment="prod", agent="bot", model="small", instance="a"}'
        values: 500+0.15x29 stale _x39 510.5+0.15x20
      - series: 'harnest_cost_usd_total{service_name="shop", environment="prod", agent="bot", model="small", instance="b"}'
        values: _x30 504.5+0.15x39 stale
    alert_rule_test:
      - {alertname: HarnestCostHigh, eval_time: 80m, exp_alerts: []}
    promql_expr_test:
      - expr: round(agent:harnest_cost_usd:increase1h)
        eval_time: 80m
        exp_samples:
          - labels: '{service_name="shop", environment="prod", agent="bot"}'
            value: 9

  - name: Twenty dollars in an hour, over two models, is too much
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x90
      - series: 'harnest_cost_usd_total{service_name="shop", environment="prod", agent="bot", model="small"}'
        values: 0x29 8x30
      - series: 'harnest_cost_usd_total{service_name="shop", environment="prod", agent="bot", model="large"}'
        values: 0x29 12x30
    alert_rule_test:
      - {alertname: HarnestCostHigh, eval_time: 29m, exp_alerts: []}
      - alertname: HarnestCostHigh
        eval_time: 40m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, severity: warning}
            exp_annotations:
              summary: An agent spends more than its objective.
              description: bot in shop spent $20.00 on models in the last hour.
              console_url: http://localhost:9464/agent?service=shop&environment=prod&agent=bot
              runbook_url: docs/alerts.md#harnestcosthigh

  - name: A slow agent
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x90
      - series: 'harnest_invocation_duration_seconds_bucket{service_name="shop", environment="prod", agent="bot", status="ok", le="25.6"}'
        values: 0+5x40
      - series: 'harnest_invocation_duration_seconds_bucket{service_name="shop", environment="prod", agent="bot", status="ok", le="51.2"}'
        values: 0+10x40
      - series: 'harnest_invocation_duration_seconds_bucket{service_name="shop", environment="prod", agent="bot", status="ok", le="+Inf"}'
        values: 0+10x40
    alert_rule_test:
      - {alertname: HarnestLatencyHigh, eval_time: 10m, exp_alerts: []}
      - alertname: HarnestLatencyHigh
        eval_time: 30m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, severity: warning}
            exp_annotations:
              summary: An agent is slower than its objective.
              description: The 95th percentile of bot in shop is 49 s.
              console_url: http://localhost:9464/agent?service=shop&environment=prod&agent=bot
              runbook_url: docs/alerts.md#harnestlatencyhigh

  - name: A quick agent
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x90
      - series: 'harnest_invocation_duration_seconds_bucket{service_name="shop", environment="prod", agent="bot", status="ok", le="25.6"}'
        values: 0+10x40
      - series: 'harnest_invocation_duration_seconds_bucket{service_name="shop", environment="prod", agent="bot", status="ok", le="51.2"}'
        values: 0+10x40
      - series: 'harnest_invocation_duration_seconds_bucket{service_name="shop", environment="prod", agent="bot", status="ok", le="+Inf"}'
        values: 0+10x40
    alert_rule_test:
      - {alertname: HarnestLatencyHigh, eval_time: 30m, exp_alerts: []}

  - name: A few slow invocations have no percentile to speak of
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x90
      - series: 'harnest_invocation_duration_seconds_bucket{service_name="shop", environment="prod", agent="bot", status="ok", le="25.6"}'
        values: 0x40
      - series: 'harnest_invocation_duration_seconds_bucket{service_name="shop", environment="prod", agent="bot", status="ok", le="51.2"}'
        values: 0+1x40
      - series: 'harnest_invocation_duration_seconds_bucket{service_name="shop", environment="prod", agent="bot", status="ok", le="+Inf"}'
        values: 0+1x40
    alert_rule_test:
      - {alertname: HarnestLatencyHigh, eval_time: 30m, exp_alerts: []}

  - name: Of a failing tool, a sound one and one that failed its only two calls, the first fires
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x90
      - series: 'harnest_tool_calls_total{service_name="shop", environment="prod", agent="bot", tool="search", status="ok"}'
        values: 0+3x40
      - series: 'harnest_tool_calls_total{service_name="shop", environment="prod", agent="bot", tool="search", status="failed"}'
        values: 0+1x40
      - series: 'harnest_tool_calls_total{service_name="shop", environment="prod", agent="bot", tool="lookup", status="ok"}'
        values: 0+99x40
      - series: 'harnest_tool_calls_total{service_name="shop", environment="prod", agent="bot", tool="lookup", status="failed"}'
        values: 0+1x40
      - series: 'harnest_tool_calls_total{service_name="shop", environment="prod", agent="bot", tool="refund", status="ok"}'
        values: 0x40
      - series: 'harnest_tool_calls_total{service_name="shop", environment="prod", agent="bot", tool="refund", status="failed"}'
        values: 0x17 2x22
    alert_rule_test:
      - {alertname: HarnestToolErrors, eval_time: 10m, exp_alerts: []}
      - alertname: HarnestToolErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, tool: search, severity: warning}
            exp_annotations:
              summary: A tool fails more often than its objective allows.
              description: 25% of the calls of search by bot in shop fail.
              console_url: http://localhost:9464/agent?service=shop&environment=prod&agent=bot
              runbook_url: docs/alerts.md#harnesttoolerrors

rule_files: [../settings.yaml, ../rules/*.yaml]
evaluation_interval: 10m
group_eval_order: [harnest-settings, harnest-recording, harnest-agents, harnest-evaluator]

tests:
  - name: A small agent is judged on its last day
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="facts", category="hallucination", backend="judge", owner="team"}'
        values: 1x1500
      - series: 'harnest_estimated_evaluated_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0+0.05x1500
      - series: 'harnest_estimated_failed_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0+0.025x1500
      - series: 'harnest_estimated_squared_weights_total{service_name="shop", environment="prod", agent="bot", metric="facts"}'
        values: 0+0.05x1500
    alert_rule_test:
      - {alertname: HarnestFailureRateHigh, eval_time: 2h, exp_alerts: []}
      - alertname: HarnestFailureRateHigh
        eval_time: 25h
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: facts, category: hallucination, severity: warning}
            exp_annotations:
              summary: A criterion fails more often than its objective allows.
              description: At least 33.33% of the invocations of bot in shop fail facts.
              console_url: http://localhost:9464/invocations?service=shop&environment=prod&agent=bot&metric=facts&outcome=failed
              runbook_url: docs/alerts.md#harnestfailureratehigh

  - name: An agent that rests every evening is silent only when it misses its morning
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x1600
      - series: 'harnest_invocations_total{service_name="shop", environment="prod", agent="bot", status="ok"}'
        values: 0+5x60 300x1540
    alert_rule_test:
      - alertname: HarnestAgentSilent
        eval_time: 24h40m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, severity: warning}
            exp_annotations:
              summary: An agent has stopped sending traces.
              description: bot in shop has had no invocation for 30 minutes.
              console_url: http://localhost:9464/agent?service=shop&environment=prod&agent=bot
              runbook_url: docs/alerts.md#harnestagentsilent
      - {alertname: HarnestAgentSilent, eval_time: 26h30m, exp_alerts: []}

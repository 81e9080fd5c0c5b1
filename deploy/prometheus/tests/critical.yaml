rule_files: [../settings.yaml, ../rules/critical.yaml]
evaluation_interval: 15s
group_eval_order: [harnest-settings, harnest-critical]

tests:
  - name: One failure pages at once, several criteria give one alert, and it ends with the failures
    interval: 15s
    input_series:
      - series: 'harnest_critical_failures{service_name="shop", agent="a&b", owner="team", metric="prompt_injection", instance="one"}'
        values: _x20 1x7 stale
      - series: 'harnest_critical_failures{service_name="shop", agent="a&b", owner="team", metric="prompt_injection", instance="two"}'
        values: _x30 1x9 stale
      - series: 'harnest_critical_failures{service_name="shop", agent="a&b", owner="team", metric="verify_first", instance="two"}'
        values: _x32 2x7 stale
    alert_rule_test:
      - {alertname: HarnestCriticalFailure, eval_time: 4m45s, exp_alerts: []}
      - alertname: HarnestCriticalFailure
        eval_time: 5m
        exp_alerts: &one
          - exp_labels: &labels {service_name: shop, agent: a&b, owner: team, severity: critical}
            exp_annotations:
              summary: An agent did something that it must never do.
              description: a&b in shop failed prompt_injection.
              console_url: http://localhost:9464/critical/latest?service=shop&environment=&agent=a%26b
              runbook_url: docs/alerts.md#harnestcriticalfailure
      # Another replica is taking over.
      - {alertname: HarnestCriticalFailure, eval_time: 7m15s, exp_alerts: *one}
      - alertname: HarnestCriticalFailure
        eval_time: 9m
        exp_alerts:
          - exp_labels: *labels
            exp_annotations:
              summary: An agent did something that it must never do.
              description: a&b in shop failed prompt_injection, verify_first.
              console_url: http://localhost:9464/critical/latest?service=shop&environment=&agent=a%26b
              runbook_url: docs/alerts.md#harnestcriticalfailure
      - {alertname: HarnestCriticalFailure, eval_time: 11m, exp_alerts: []}

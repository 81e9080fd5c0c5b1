rule_files: [../settings.yaml, ../rules/drift.yaml]
evaluation_interval: 1m
group_eval_order: [harnest-settings, harnest-drift]

tests:
  - name: Each topic has one alert, whatever the user named the criterion
    interval: 1m
    input_series:
      - series: 'harnest_drift_group{service_name="shop", environment="prod", agent="bot", owner="team", group="1", severity="critical", topic="safety", metric="be_polite", category="safety", backend="judge"}'
        values: _x5 1x3 stale
      - series: 'harnest_drift_group{service_name="shop", environment="prod", agent="bot", owner="team", group="2", severity="critical", topic="hallucination", metric="sticks_to_facts", category="hallucination", backend="judge"}'
        values: _x5 1x3 stale
      - series: 'harnest_drift_group{service_name="shop", environment="prod", agent="bot", owner="team", group="3", severity="critical", topic="quality", metric="names_the_brand", category="quality", backend="local"}'
        values: _x5 1x3 stale
      - series: 'harnest_drift_group{service_name="shop", environment="prod", agent="bot", owner="team", group="4", severity="critical", topic="error_rate", metric="error_rate", category="operational", backend="local"}'
        values: _x5 1x3 stale
      - series: 'harnest_drift_group{service_name="shop", environment="prod", agent="bot", owner="team", group="5", severity="warning", topic="operational", metric="duration", category="operational", backend="local"}'
        values: _x5 1x3 stale
      - series: 'harnest_drift_group{service_name="shop", environment="prod", agent="bot", owner="team", group="6", severity="warning", topic="screen", metric="pii", category="safety", backend="screen"}'
        values: _x5 1x3 stale
      - series: 'harnest_drift_group{service_name="shop", environment="prod", agent="bot", owner="team", group="7", severity="warning", topic="mix", metric="cost", category="operational", backend="local"}'
        values: _x5 1x3 stale
      - series: 'harnest_drift_group_cause{service_name="shop", environment="prod", agent="bot", group="7", dimension="app.intent", value="refund"}'
        values: _x5 1x3 stale
    alert_rule_test:
      - {alertname: HarnestSafetyDrift, eval_time: 4m, exp_alerts: []}
      - {alertname: HarnestHallucinationDrift, eval_time: 4m, exp_alerts: []}
      - {alertname: HarnestQualityDrift, eval_time: 4m, exp_alerts: []}
      - {alertname: HarnestErrorRateDrift, eval_time: 4m, exp_alerts: []}
      - {alertname: HarnestOperationalDrift, eval_time: 4m, exp_alerts: []}
      - {alertname: HarnestScreenDrift, eval_time: 4m, exp_alerts: []}
      - {alertname: HarnestMixChanged, eval_time: 4m, exp_alerts: []}
      - alertname: HarnestSafetyDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, group: "1", topic: safety, metric: be_polite, category: safety, backend: judge, severity: critical}
            exp_annotations:
              summary: An agent has become less safe.
              description: "be_polite of bot in shop is worse than its baseline."
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=be_polite
              runbook_url: docs/alerts.md#harnestsafetydrift
      - alertname: HarnestHallucinationDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, group: "2", topic: hallucination, metric: sticks_to_facts, category: hallucination, backend: judge, severity: critical}
            exp_annotations:
              summary: An agent is inventing more than it used to.
              description: "sticks_to_facts of bot in shop is worse than its baseline."
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=sticks_to_facts
              runbook_url: docs/alerts.md#harnesthallucinationdrift
      - alertname: HarnestQualityDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, group: "3", topic: quality, metric: names_the_brand, category: quality, backend: local, severity: critical}
            exp_annotations:
              summary: An agent's answers have become worse.
              description: "names_the_brand of bot in shop is worse than its baseline."
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=names_the_brand
              runbook_url: docs/alerts.md#harnestqualitydrift
      - alertname: HarnestErrorRateDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, group: "4", topic: error_rate, metric: error_rate, category: operational, backend: local, severity: critical}
            exp_annotations:
              summary: More of an agent's invocations end in an error.
              description: "error_rate of bot in shop is worse than its baseline."
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=error_rate
              runbook_url: docs/alerts.md#harnesterrorratedrift
      - alertname: HarnestOperationalDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, group: "5", topic: operational, metric: duration, category: operational, backend: local, severity: warning}
            exp_annotations:
              summary: An agent has become slower or dearer.
              description: "duration of bot in shop is worse than its baseline."
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=duration
              runbook_url: docs/alerts.md#harnestoperationaldrift
      - alertname: HarnestScreenDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, group: "6", topic: screen, metric: pii, category: safety, backend: screen, severity: warning}
            exp_annotations:
              summary: A screen has drifted, and no judge has confirmed it.
              description: "pii of bot in shop is worse than its baseline."
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=pii
              runbook_url: docs/alerts.md#harnestscreendrift
      - alertname: HarnestMixChanged
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, group: "7", topic: mix, metric: cost, category: operational, backend: local, severity: warning}
            exp_annotations:
              summary: An agent's traffic has changed, and each segment is as good as before.
              description: "cost of bot in shop is worse than its baseline. It came with more traffic of app.intent refund."
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=cost
              runbook_url: docs/alerts.md#harnestmixchanged
      - {alertname: HarnestSafetyDrift, eval_time: 11m, exp_alerts: []}
      - {alertname: HarnestHallucinationDrift, eval_time: 11m, exp_alerts: []}
      - {alertname: HarnestQualityDrift, eval_time: 11m, exp_alerts: []}
      - {alertname: HarnestErrorRateDrift, eval_time: 11m, exp_alerts: []}
      - {alertname: HarnestOperationalDrift, eval_time: 11m, exp_alerts: []}
      - {alertname: HarnestScreenDrift, eval_time: 11m, exp_alerts: []}
      - {alertname: HarnestMixChanged, eval_time: 11m, exp_alerts: []}

  - name: Many alarms of one group give one alert, which stays the same one when its cause is found
    interval: 1m
    input_series:
      - series: 'harnest_drift_group{service_name="shop", environment="prod", agent="bot", owner="team", group="1", severity="critical", topic="quality", metric="names_the_brand", category="quality", backend="local"}'
        values: 1x9
      - series: 'harnest_drift_group_cause{service_name="shop", environment="prod", agent="bot", group="1", dimension="release", value="1.1"}'
        values: _x5 1x4
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="names_the_brand"}'
        values: 1x9
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="error_rate"}'
        values: 1x9
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="duration"}'
        values: 1x9
    alert_rule_test:
      - alertname: HarnestQualityDrift
        eval_time: 4m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, group: "1", topic: quality, metric: names_the_brand, category: quality, backend: local, severity: critical}
            exp_annotations:
              summary: An agent's answers have become worse.
              description: "names_the_brand of bot in shop is worse than its baseline."
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=names_the_brand
              runbook_url: docs/alerts.md#harnestqualitydrift
      - alertname: HarnestQualityDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, group: "1", topic: quality, metric: names_the_brand, category: quality, backend: local, severity: critical}
            exp_annotations:
              summary: An agent's answers have become worse.
              description: "names_the_brand of bot in shop is worse than its baseline. It came with release 1.1."
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=names_the_brand
              runbook_url: docs/alerts.md#harnestqualitydrift
    promql_expr_test:
      - expr: count(count_over_time(ALERTS[10m]))
        eval_time: 9m
        exp_samples: [{labels: '{}', value: 1}]

  - name: A group lasts through a failover as one alert
    interval: 1m
    input_series:
      - series: 'harnest_drift_group{service_name="shop", environment="prod", agent="bot", owner="team", group="1", severity="critical", topic="hallucination", metric="sticks_to_facts", category="hallucination", backend="judge", instance="a"}'
        values: 1x4 stale
      - series: 'harnest_drift_group{service_name="shop", environment="prod", agent="bot", owner="team", group="1", severity="critical", topic="hallucination", metric="sticks_to_facts", category="hallucination", backend="judge", instance="b"}'
        values: _x6 1x4
    alert_rule_test:
      - alertname: HarnestHallucinationDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, group: "1", topic: hallucination, metric: sticks_to_facts, category: hallucination, backend: judge, severity: critical}
            exp_annotations:
              summary: An agent is inventing more than it used to.
              description: "sticks_to_facts of bot in shop is worse than its baseline."
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=sticks_to_facts
              runbook_url: docs/alerts.md#harnesthallucinationdrift
      - alertname: HarnestHallucinationDrift
        eval_time: 6m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, group: "1", topic: hallucination, metric: sticks_to_facts, category: hallucination, backend: judge, severity: critical}
            exp_annotations:
              summary: An agent is inventing more than it used to.
              description: "sticks_to_facts of bot in shop is worse than its baseline."
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=sticks_to_facts
              runbook_url: docs/alerts.md#harnesthallucinationdrift

  - name: Names are escaped in the link, and an agent may have no environment or owner
    interval: 1m
    input_series:
      - series: 'harnest_drift_group{service_name="R&D shop", agent="bot #1/é", group="1", severity="critical", topic="hallucination", metric="sticks_to_facts", category="hallucination", backend="judge"}'
        values: 1x5
    alert_rule_test:
      - alertname: HarnestHallucinationDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: R&D shop, agent: "bot #1/é", group: "1", topic: hallucination, metric: sticks_to_facts, category: hallucination, backend: judge, severity: critical}
            exp_annotations:
              summary: An agent is inventing more than it used to.
              description: "sticks_to_facts of bot #1/é in R&D shop is worse than its baseline."
              console_url: http://localhost:9464/incidents/latest?service=R%26D+shop&environment=&agent=bot+%231%2F%C3%A9&metric=sticks_to_facts
              runbook_url: docs/alerts.md#harnesthallucinationdrift

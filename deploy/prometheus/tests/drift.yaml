rule_files: [../settings.yaml, ../rules/*.yaml]
evaluation_interval: 1m
group_eval_order: [harnest-settings, harnest-recording, harnest-agents, harnest-evaluator]

tests:
  - name: Each kind of drift has one alert, whatever the user named the criterion
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="be_polite", category="safety", backend="judge", owner="team"}'
        values: 1x15
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="be_polite"}'
        values: 0x4 1x4 0x5
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="sticks_to_facts", category="hallucination", backend="judge", owner="team"}'
        values: 1x15
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="sticks_to_facts"}'
        values: 0x4 1x4 0x5
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="names_the_brand", category="quality", backend="local", owner="team"}'
        values: 1x15
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="names_the_brand"}'
        values: 0x4 1x4 0x5
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="error_rate", category="operational", backend="local", owner="team"}'
        values: 1x15
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="error_rate"}'
        values: 0x4 1x4 0x5
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="duration", category="operational", backend="local", owner="team"}'
        values: 1x15
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="duration"}'
        values: 0x4 1x4 0x5
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="groundedness", category="hallucination", backend="screen", owner="team"}'
        values: 1x15
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="groundedness"}'
        values: 0x4 1x4 0x5
    alert_rule_test:
      - {alertname: HarnestSafetyDrift, eval_time: 4m, exp_alerts: []}
      - {alertname: HarnestHallucinationDrift, eval_time: 4m, exp_alerts: []}
      - {alertname: HarnestQualityDrift, eval_time: 4m, exp_alerts: []}
      - {alertname: HarnestErrorRateDrift, eval_time: 4m, exp_alerts: []}
      - {alertname: HarnestOperationalDrift, eval_time: 4m, exp_alerts: []}
      - {alertname: HarnestScreenDrift, eval_time: 4m, exp_alerts: []}
      - alertname: HarnestSafetyDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: be_polite, category: safety, backend: judge, severity: critical}
            exp_annotations:
              summary: An agent has become less safe.
              description: be_polite of bot in shop is worse than its baseline.
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=be_polite
              runbook_url: docs/alerts.md#harnestsafetydrift
      - alertname: HarnestHallucinationDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: sticks_to_facts, category: hallucination, backend: judge, severity: critical}
            exp_annotations:
              summary: An agent is inventing more than it used to.
              description: sticks_to_facts of bot in shop is worse than its baseline.
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=sticks_to_facts
              runbook_url: docs/alerts.md#harnesthallucinationdrift
      - alertname: HarnestQualityDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: names_the_brand, category: quality, backend: local, severity: critical}
            exp_annotations:
              summary: An agent's answers have become worse.
              description: names_the_brand of bot in shop is worse than its baseline.
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=names_the_brand
              runbook_url: docs/alerts.md#harnestqualitydrift
      - alertname: HarnestErrorRateDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: error_rate, category: operational, backend: local, severity: critical}
            exp_annotations:
              summary: More of an agent's invocations end in an error.
              description: error_rate of bot in shop is worse than its baseline.
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=error_rate
              runbook_url: docs/alerts.md#harnesterrorratedrift
      - alertname: HarnestOperationalDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: duration, category: operational, backend: local, severity: warning}
            exp_annotations:
              summary: An agent has become slower or dearer.
              description: duration of bot in shop is worse than its baseline.
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=duration
              runbook_url: docs/alerts.md#harnestoperationaldrift
      - alertname: HarnestScreenDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: groundedness, category: hallucination, backend: screen, severity: warning}
            exp_annotations:
              summary: A screen has drifted, and no judge has confirmed it.
              description: groundedness of bot in shop is worse than its baseline.
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=groundedness
              runbook_url: docs/alerts.md#harnestscreendrift
      - {alertname: HarnestSafetyDrift, eval_time: 10m, exp_alerts: []}
      - {alertname: HarnestHallucinationDrift, eval_time: 10m, exp_alerts: []}
      - {alertname: HarnestQualityDrift, eval_time: 10m, exp_alerts: []}
      - {alertname: HarnestErrorRateDrift, eval_time: 10m, exp_alerts: []}
      - {alertname: HarnestOperationalDrift, eval_time: 10m, exp_alerts: []}
      - {alertname: HarnestScreenDrift, eval_time: 10m, exp_alerts: []}

  - name: Drift in a safety screen does not page
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="pii", category="safety", backend="screen", owner="team"}'
        values: 1x5
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="pii"}'
        values: 1x5
    alert_rule_test:
      - {alertname: HarnestSafetyDrift, eval_time: 5m, exp_alerts: []}
      - alertname: HarnestScreenDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: pii, category: safety, backend: screen, severity: warning}
            exp_annotations:
              summary: A screen has drifted, and no judge has confirmed it.
              description: pii of bot in shop is worse than its baseline.
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=pii
              runbook_url: docs/alerts.md#harnestscreendrift

  - name: An alarm lasts through a failover as one alert
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="sticks_to_facts", category="hallucination", backend="judge", owner="team", instance="a"}'
        values: 1x4 stale
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="sticks_to_facts", instance="a"}'
        values: 1x4 stale
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="sticks_to_facts", category="hallucination", backend="judge", owner="team", instance="b"}'
        values: _x6 1x4
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="sticks_to_facts", instance="b"}'
        values: _x6 1x4
    alert_rule_test:
      - alertname: HarnestHallucinationDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: sticks_to_facts, category: hallucination, backend: judge, severity: critical}
            exp_annotations:
              summary: An agent is inventing more than it used to.
              description: sticks_to_facts of bot in shop is worse than its baseline.
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=sticks_to_facts
              runbook_url: docs/alerts.md#harnesthallucinationdrift
      - alertname: HarnestHallucinationDrift
        eval_time: 6m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: sticks_to_facts, category: hallucination, backend: judge, severity: critical}
            exp_annotations:
              summary: An agent is inventing more than it used to.
              description: sticks_to_facts of bot in shop is worse than its baseline.
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=sticks_to_facts
              runbook_url: docs/alerts.md#harnesthallucinationdrift

  - name: A new version and a new owner leave one alert
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="sticks_to_facts", category="hallucination", backend="judge", owner="old", version="1"}'
        values: 1x4 stale
      - series: 'harnest_criterion_info{service_name="shop", environment="prod", agent="bot", metric="sticks_to_facts", category="hallucination", backend="judge", owner="team", version="2"}'
        values: _x5 1x5
      - series: 'harnest_drift_alarm{service_name="shop", environment="prod", agent="bot", metric="sticks_to_facts"}'
        values: 1x10
    alert_rule_test:
      - alertname: HarnestHallucinationDrift
        eval_time: 8m
        exp_alerts:
          - exp_labels: {service_name: shop, environment: prod, agent: bot, owner: team, metric: sticks_to_facts, category: hallucination, backend: judge, severity: critical}
            exp_annotations:
              summary: An agent is inventing more than it used to.
              description: sticks_to_facts of bot in shop is worse than its baseline.
              console_url: http://localhost:9464/incidents/latest?service=shop&environment=prod&agent=bot&metric=sticks_to_facts
              runbook_url: docs/alerts.md#harnesthallucinationdrift
    promql_expr_test:
      - expr: count(ALERTS{alertname="HarnestHallucinationDrift"})
        eval_time: 5m
        exp_samples:
          - labels: '{}'
            value: 1

  - name: Names are escaped in the link, and an agent may have no environment or owner
    interval: 1m
    input_series:
      - series: 'harnest_criterion_info{service_name="R&D shop", agent="bot #1/é", metric="sticks_to_facts", category="hallucination", backend="judge", owner=""}'
        values: 1x5
      - series: 'harnest_drift_alarm{service_name="R&D shop", agent="bot #1/é", metric="sticks_to_facts"}'
        values: 1x5
    alert_rule_test:
      - alertname: HarnestHallucinationDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: {service_name: R&D shop, agent: "bot #1/\xE9", metric: sticks_to_facts, category: hallucination, backend: judge, severity: critical}
            exp_annotations:
              summary: An agent is inventing more than it used to.
              description: 'sticks_to_facts of bot #1/é in R&D shop is worse than its baseline.'
              console_url: http://localhost:9464/incidents/latest?service=R%26D+shop&environment=&agent=bot+%231%2F%C3%A9&metric=sticks_to_facts
              runbook_url: docs/alerts.md#harnesthallucinationdrift

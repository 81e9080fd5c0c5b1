# Routes by the `owner` of the evaluator's config. The receivers are empty: give each its Slack, PagerDuty or webhook.
route:
  receiver: unowned
  group_by: [alertname, service_name, environment, agent]
  group_wait: 10s
  routes:
    - matchers: [owner="support-team"]
      receiver: support-team-chat
      routes:
        - matchers: [severity="critical"]
          receiver: support-team-pager
    - matchers: [owner="harnest-otel"]
      receiver: platform-chat
      routes:
        - matchers: [severity="critical"]
          receiver: platform-pager

receivers:
  - name: unowned
  - name: support-team-chat
  - name: support-team-pager
  - name: platform-chat
  - name: platform-pager

inhibit_rules:
  # Once drift has paged, the warning that came before it and the agent's failure rates tell nothing new.
  - source_matchers: [alertname=~"Harnest.*Drift", severity="critical"]
    target_matchers: [alertname=~"Harnest.*Drift", severity="warning"]
    equal: [group]
  - source_matchers: [alertname=~"Harnest.*Drift", severity="critical"]
    target_matchers: [alertname="HarnestFailureRateHigh"]
    equal: [service_name, environment, agent]
  # When the evaluator is at fault, the agents' owners are not told that their agents are silent.
  - source_matchers: [alertname=~"HarnestStoreDown|HarnestTotalsMissing|HarnestNoTraffic"]
    target_matchers: [alertname="HarnestAgentSilent"]
  - source_matchers: [alertname="HarnestStoreDown"]
    target_matchers: [alertname=~"HarnestTotalsMissing|HarnestTelemetryRefused"]
  - source_matchers: [alertname="HarnestJudgeGone"]
    target_matchers: [alertname="HarnestBacklog", queue="jobs"]

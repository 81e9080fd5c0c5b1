# One failure is enough, so there is no `for`. The evaluator decides when a failure is no longer open.
groups:
  - name: harnest-critical
    interval: 15s
    rules:
      # One hijack may fail several criteria, so the criterion is no label. Looking back a minute bridges a failover.
      - alert: HarnestCriticalFailure
        expr: max by (service_name, environment, agent, owner) (last_over_time(harnest_critical_failures[1m]))
        labels: {severity: critical}
        annotations:
          summary: An agent did something that it must never do.
          description: >-
            {{ $labels.agent }} in {{ $labels.service_name }} failed
            {{- range $index, $each := printf "max by (metric) (last_over_time(harnest_critical_failures{service_name=%q,
            environment=%q, agent=%q}[1m]))" $labels.service_name $labels.environment $labels.agent | query
            | sortByLabel "metric" }}{{ if $index }},{{ end }} {{ $each | label "metric" }}{{ end }}.
          console_url: >-
            {{ query "harnest:links:info" | first | label "console" }}/critical/latest?service={{
            urlquery $labels.service_name }}&environment={{ urlquery $labels.environment }}&agent={{
            urlquery $labels.agent }}
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestcriticalfailure'

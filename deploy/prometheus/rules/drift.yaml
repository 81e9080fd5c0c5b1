# One alert for each group of related incidents. The evaluator decides the groups, their topics and their severity,
# and has already weighed the evidence, so these need no `for`. Looking back two minutes bridges a failover.
groups:
  - name: harnest-drift
    rules:
      - record: group:harnest_drift_group:max
        expr: |
          max by (service_name, environment, agent, group, topic, metric, category, backend, owner) (
            last_over_time(harnest_drift_group[2m])
          )

      - alert: HarnestSafetyDrift
        expr: group:harnest_drift_group:max{topic="safety"}
        labels: {severity: critical}
        annotations:
          summary: An agent has become less safe.
          # The cause is no label, because an alert whose labels change is sent again.
          description: &drift >-
            {{ $labels.metric }} of {{ $labels.agent }} in {{ $labels.service_name }} is worse than its baseline.
            {{- with printf "harnest_drift_group_cause{group=%q}" $labels.group | query }} It came with
            {{ if eq $labels.topic "mix" }}more traffic of {{ end }}{{ . | first | label "dimension" }}
            {{ . | first | label "value" }}.{{ end }}
          console_url: &incident >-
            {{ query "harnest:links:info" | first | label "console" }}/incidents/latest?service={{
            urlquery $labels.service_name }}&environment={{ urlquery $labels.environment }}&agent={{
            urlquery $labels.agent }}&metric={{ urlquery $labels.metric }}
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestsafetydrift'

      - alert: HarnestHallucinationDrift
        expr: group:harnest_drift_group:max{topic="hallucination"}
        labels: {severity: critical}
        annotations:
          summary: An agent is inventing more than it used to.
          description: *drift
          console_url: *incident
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnesthallucinationdrift'

      - alert: HarnestQualityDrift
        expr: group:harnest_drift_group:max{topic="quality"}
        labels: {severity: critical}
        annotations:
          summary: An agent's answers have become worse.
          description: *drift
          console_url: *incident
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestqualitydrift'

      - alert: HarnestErrorRateDrift
        expr: group:harnest_drift_group:max{topic="error_rate"}
        labels: {severity: critical}
        annotations:
          summary: More of an agent's invocations end in an error.
          description: *drift
          console_url: *incident
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnesterrorratedrift'

      - alert: HarnestOperationalDrift
        expr: group:harnest_drift_group:max{topic="operational"}
        labels: {severity: warning}
        annotations:
          summary: An agent has become slower or dearer.
          description: *drift
          console_url: *incident
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestoperationaldrift'

      - alert: HarnestScreenDrift
        expr: group:harnest_drift_group:max{topic="screen"}
        labels: {severity: warning}
        annotations:
          summary: A screen has drifted, and no judge has confirmed it.
          description: *drift
          console_url: *incident
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestscreendrift'

      - alert: HarnestMixChanged
        expr: group:harnest_drift_group:max{topic="mix"}
        labels: {severity: warning}
        annotations:
          summary: An agent's traffic has changed, and each segment is as good as before.
          description: *drift
          console_url: *incident
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestmixchanged'

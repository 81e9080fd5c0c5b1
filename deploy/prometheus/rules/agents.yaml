# Alerts about the agents. They select criteria by category and backend, never by name, since users name their own.
groups:
  - name: harnest-agents
    rules:
      # An agent with under 20 scores an hour is judged on its last day.
      - alert: HarnestFailureRateHigh
        expr: |
          max without (window) (
            (criterion:harnest_estimated_failed:lower_bound{window="1h"} and criterion:harnest_estimated_evaluated:effective_size >= 20)
            or ignoring (window)
            (criterion:harnest_estimated_failed:lower_bound{window="1d"} and criterion:harnest_estimated_evaluated:effective_size >= 20)
          )
          > on (service_name, environment, agent, metric) group_left (category, owner)
          criterion:harnest_objective:failure_ratio
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A criterion fails more often than its objective allows.
          description: >-
            At least {{ $value | humanizePercentage }} of the invocations of {{ $labels.agent }} in
            {{ $labels.service_name }} fail {{ $labels.metric }}.
          console_url: &failures >-
            {{ query "harnest:links:info" | first | label "console" }}/invocations?service={{
            urlquery $labels.service_name }}&environment={{ urlquery $labels.environment }}&agent={{
            urlquery $labels.agent }}&metric={{ urlquery $labels.metric }}&outcome=failed
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestfailureratehigh'

      - alert: HarnestLeak
        expr: |
          criterion:harnest_criterion:info{category="safety", backend="screen"}
          and on (service_name, environment, agent, metric) total:harnest_failed_evaluations:increase30m > 0
        labels: {severity: warning}
        annotations:
          summary: An agent gave out personal data or a secret.
          description: >-
            An answer of {{ $labels.agent }} in {{ $labels.service_name }} failed {{ $labels.metric }} in the last
            30 minutes.
          console_url: *failures
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestleak'

      - alert: HarnestCostHigh
        expr: |
          (agent:harnest_cost_usd:increase1h > on () group_left harnest:objective:usd_per_hour)
          * on (service_name, environment, agent) group_left (owner) agent:harnest_owner:info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An agent spends more than its objective.
          description: >-
            {{ $labels.agent }} in {{ $labels.service_name }} spent ${{ printf "%.2f" $value }} on models in the last
            hour.
          console_url: &agent >-
            {{ query "harnest:links:info" | first | label "console" }}/agent?service={{
            urlquery $labels.service_name }}&environment={{ urlquery $labels.environment }}&agent={{
            urlquery $labels.agent }}
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestcosthigh'

      - alert: HarnestLatencyHigh
        expr: |
          (
            agent:harnest_invocation_duration_seconds:p95_15m > on () group_left harnest:objective:p95_seconds
            and ignoring (le) agent:harnest_invocation_duration_seconds_bucket:rate15m{le="+Inf"} * 900 >= 40
          )
          * on (service_name, environment, agent) group_left (owner) agent:harnest_owner:info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An agent is slower than its objective.
          description: >-
            The 95th percentile of {{ $labels.agent }} in {{ $labels.service_name }} is
            {{ printf "%.0f" $value }} s.
          console_url: *agent
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestlatencyhigh'

      - alert: HarnestToolErrors
        expr: |
          (
            (sum by (service_name, environment, agent, tool) (total:harnest_tool_calls:increase15m{status="failed"}) >= 5)
            / sum by (service_name, environment, agent, tool) (total:harnest_tool_calls:increase15m)
            > on () group_left harnest:objective:tool_error_ratio
          )
          * on (service_name, environment, agent) group_left (owner) agent:harnest_owner:info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A tool fails more often than its objective allows.
          description: >-
            {{ $value | humanizePercentage }} of the calls of {{ $labels.tool }} by {{ $labels.agent }} in
            {{ $labels.service_name }} fail.
          console_url: *agent
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnesttoolerrors'

      # The evaluator is blind to one agent, and the cure is with its owner.

      # Silence counts only where traffic is expected: this half hour yesterday, or for a new agent its usual pace.
      - alert: HarnestAgentSilent
        expr: |
          agent:harnest_owner:info
          and ignoring (owner) agent:harnest_invocations:increase30m == 0
          and ignoring (owner) (
            agent:harnest_invocations:increase30m offset 1d or avg_over_time(agent:harnest_invocations:increase30m[1d])
          ) >= 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An agent has stopped sending traces.
          description: "{{ $labels.agent }} in {{ $labels.service_name }} has had no invocation for 30 minutes."
          console_url: *agent
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestagentsilent'

      - alert: HarnestNoContent
        expr: |
          (
            (sum by (service_name, environment, agent) (total:harnest_instrumentation_gaps:increase1h{lacks="content"}) >= 3)
            / sum by (service_name, environment, agent) (total:harnest_invocations:increase1h)
            > 0.5
          )
          * on (service_name, environment, agent) group_left (owner) agent:harnest_owner:info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An agent's traces hold no text to evaluate.
          description: >-
            {{ $value | humanizePercentage }} of the invocations of {{ $labels.agent }} in {{ $labels.service_name }}
            have no question or no answer.
          console_url: *agent
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestnocontent'

      - alert: HarnestEvaluationErrors
        expr: |
          (
            (
              sum by (service_name, environment, agent, metric) (
                total:harnest_evaluations:increase1h{outcome="error"} or total:harnest_evaluations:increase1h{reason="expired"}
              ) >= 3
            )
            / sum by (service_name, environment, agent, metric) (
              total:harnest_evaluations:increase1h{outcome!="skipped"} or total:harnest_evaluations:increase1h{reason="expired"}
            )
            > 0.2
          )
          * on (service_name, environment, agent) group_left (owner) agent:harnest_owner:info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A criterion often cannot be evaluated.
          description: >-
            {{ $value | humanizePercentage }} of the attempts at {{ $labels.metric }} for {{ $labels.agent }} in
            {{ $labels.service_name }} ended in an error or expired.
          console_url: *agent
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestevaluationerrors'

      # Not harnest_budget_used_ratio, which nears 1 at the end of every period when a budget is well spent.
      - alert: HarnestBudgetSpent
        expr: |
          agent:harnest_owner:info
          and on (service_name, environment, agent) total:harnest_evaluations:increase1h{reason="budget"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The judge's budget is spent.
          description: "Invocations of {{ $labels.agent }} in {{ $labels.service_name }} were not judged, for lack of budget."
          console_url: *agent
          runbook_url: '{{ query "harnest:links:info" | first | label "runbook" }}#harnestbudgetspent'

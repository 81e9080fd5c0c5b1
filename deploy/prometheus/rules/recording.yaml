# One replica at a time serves the totals, and its `instance` changes on failover, so no rule keeps that label.
groups:
  - name: harnest-recording
    rules:
      # last_over_time bridges a failover. topk keeps joins one to one while an owner or a category changes.
      - record: criterion:harnest_criterion:info
        expr: |
          topk by (service_name, environment, agent, metric) (1,
            max by (service_name, environment, agent, metric, category, backend, owner) (
              last_over_time(harnest_criterion_info[2m])
            )
          )
      # Every agent has the criterion error_rate.
      - record: agent:harnest_owner:info
        expr: max by (service_name, environment, agent, owner) (criterion:harnest_criterion:info{metric="error_rate"})

      # Rules read the totals only through these. `increase()` would count twice what happened while a replica was
      # away, if it takes the lease back, and would take a restored backup for a reset and its whole value for new.
      # The totals live in the store, so the latest value less the least is right, whoever served them.
      - record: total:harnest_invocations:increase30m
        expr: |
          min without (instance, pod) (last_over_time(harnest_invocations_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_invocations_total[30m]))
      - record: total:harnest_invocations:increase1h
        expr: |
          min without (instance, pod) (last_over_time(harnest_invocations_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_invocations_total[1h]))
      - record: total:harnest_invocation_duration_seconds_bucket:increase15m
        expr: |
          min without (instance, pod) (last_over_time(harnest_invocation_duration_seconds_bucket[2m]))
          - min without (instance, pod) (min_over_time(harnest_invocation_duration_seconds_bucket[15m]))
      - record: total:harnest_instrumentation_gaps:increase1h
        expr: |
          min without (instance, pod) (last_over_time(harnest_instrumentation_gaps_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_instrumentation_gaps_total[1h]))
      - record: total:harnest_tool_calls:increase15m
        expr: |
          min without (instance, pod) (last_over_time(harnest_tool_calls_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_tool_calls_total[15m]))
      - record: total:harnest_cost_usd:increase1h
        expr: |
          min without (instance, pod) (last_over_time(harnest_cost_usd_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_cost_usd_total[1h]))
      - record: total:harnest_failed_evaluations:increase30m
        expr: |
          min without (instance, pod) (last_over_time(harnest_evaluations_total{outcome="failed"}[2m]))
          - min without (instance, pod) (min_over_time(harnest_evaluations_total{outcome="failed"}[30m]))
      - record: total:harnest_evaluations:increase1h
        expr: |
          min without (instance, pod) (last_over_time(harnest_evaluations_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_evaluations_total[1h]))
      - record: total:harnest_estimated_evaluated:increase
        labels: {window: 1h}
        expr: |
          min without (instance, pod) (last_over_time(harnest_estimated_evaluated_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_estimated_evaluated_total[1h]))
      - record: total:harnest_estimated_evaluated:increase
        labels: {window: 1d}
        expr: |
          min without (instance, pod) (last_over_time(harnest_estimated_evaluated_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_estimated_evaluated_total[1d]))
      - record: total:harnest_estimated_failed:increase
        labels: {window: 1h}
        expr: |
          min without (instance, pod) (last_over_time(harnest_estimated_failed_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_estimated_failed_total[1h]))
      - record: total:harnest_estimated_failed:increase
        labels: {window: 1d}
        expr: |
          min without (instance, pod) (last_over_time(harnest_estimated_failed_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_estimated_failed_total[1d]))
      - record: total:harnest_estimated_squared_weights:increase
        labels: {window: 1h}
        expr: |
          min without (instance, pod) (last_over_time(harnest_estimated_squared_weights_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_estimated_squared_weights_total[1h]))
      - record: total:harnest_estimated_squared_weights:increase
        labels: {window: 1d}
        expr: |
          min without (instance, pod) (last_over_time(harnest_estimated_squared_weights_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_estimated_squared_weights_total[1d]))
      - record: total:harnest_judge_calls:increase15m
        expr: |
          min without (instance, pod) (last_over_time(harnest_judge_calls_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_judge_calls_total[15m]))
      - record: total:harnest_forwarded_items:increase30m
        expr: |
          min without (instance, pod) (last_over_time(harnest_forwarded_items_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_forwarded_items_total[30m]))
      - record: total:harnest_label_overflow:increase1h
        expr: |
          min without (instance, pod) (last_over_time(harnest_label_overflow_total[2m]))
          - min without (instance, pod) (min_over_time(harnest_label_overflow_total[1h]))

      # Weighted by 1 / probability, so these describe all traffic, however it was sampled.
      - record: criterion:harnest_estimated_failed:ratio
        expr: |
          sum by (service_name, environment, agent, metric, window) (total:harnest_estimated_failed:increase)
          / (sum by (service_name, environment, agent, metric, window) (total:harnest_estimated_evaluated:increase) > 0)

      # Kish's effective size: how many equally weighted scores would say as much.
      - record: criterion:harnest_estimated_evaluated:effective_size
        expr: |
          sum by (service_name, environment, agent, metric, window) (total:harnest_estimated_evaluated:increase) ^ 2
          / (sum by (service_name, environment, agent, metric, window) (total:harnest_estimated_squared_weights:increase) > 0)

      # The lower end of Wilson's interval, three standard errors out because it is looked at again and again.
      - record: criterion:harnest_estimated_failed:lower_bound
        expr: |
          (
            criterion:harnest_estimated_failed:ratio * criterion:harnest_estimated_evaluated:effective_size + 4.5
            - 3 * sqrt(
              criterion:harnest_estimated_failed:ratio * (1 - criterion:harnest_estimated_failed:ratio)
              * criterion:harnest_estimated_evaluated:effective_size + 2.25
            )
          ) / (criterion:harnest_estimated_evaluated:effective_size + 9)

      # A criterion's own objective, or else the general one. A screen is no verdict, so it has only its own.
      - record: criterion:harnest_objective:failure_ratio
        expr: |
          criterion:harnest_criterion:info * on (metric) group_left harnest:objective:failure_ratio{metric!=""}
          or
          criterion:harnest_criterion:info{backend!="screen"} * on () group_left harnest:objective:failure_ratio{metric=""}

      - record: agent:harnest_invocation_duration_seconds_bucket:rate15m
        expr: sum by (service_name, environment, agent, le) (total:harnest_invocation_duration_seconds_bucket:increase15m) / 900
      - record: agent:harnest_invocation_duration_seconds:p50_15m
        expr: histogram_quantile(0.5, agent:harnest_invocation_duration_seconds_bucket:rate15m) >= 0
      - record: agent:harnest_invocation_duration_seconds:p95_15m
        expr: histogram_quantile(0.95, agent:harnest_invocation_duration_seconds_bucket:rate15m) >= 0
      - record: agent:harnest_invocation_duration_seconds:p99_15m
        expr: histogram_quantile(0.99, agent:harnest_invocation_duration_seconds_bucket:rate15m) >= 0

      - record: agent:harnest_invocations:increase30m
        expr: sum by (service_name, environment, agent) (total:harnest_invocations:increase30m)
      - record: agent:harnest_cost_usd:increase1h
        expr: sum by (service_name, environment, agent) (total:harnest_cost_usd:increase1h)

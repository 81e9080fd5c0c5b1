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
      - record: criterion:harnest_drift_alarm:max
        expr: |
          max by (service_name, environment, agent, metric) (last_over_time(harnest_drift_alarm[2m]))
          * on (service_name, environment, agent, metric) group_left (category, backend, owner)
          criterion:harnest_criterion:info

      # Weighted by 1 / probability, so these describe all traffic, however it was sampled.
      - record: criterion:harnest_estimated_failed:ratio
        labels: {window: 1h}
        expr: |
          sum by (service_name, environment, agent, metric) (increase(harnest_estimated_failed_total[1h]))
          / (sum by (service_name, environment, agent, metric) (increase(harnest_estimated_evaluated_total[1h])) > 0)
      - record: criterion:harnest_estimated_failed:ratio
        labels: {window: 1d}
        expr: |
          sum by (service_name, environment, agent, metric) (increase(harnest_estimated_failed_total[1d]))
          / (sum by (service_name, environment, agent, metric) (increase(harnest_estimated_evaluated_total[1d])) > 0)

      # Kish's effective size: how many equally weighted scores would say as much.
      - record: criterion:harnest_estimated_evaluated:effective_size
        labels: {window: 1h}
        expr: |
          sum by (service_name, environment, agent, metric) (increase(harnest_estimated_evaluated_total[1h])) ^ 2
          / (sum by (service_name, environment, agent, metric) (increase(harnest_estimated_squared_weights_total[1h])) > 0)
      - record: criterion:harnest_estimated_evaluated:effective_size
        labels: {window: 1d}
        expr: |
          sum by (service_name, environment, agent, metric) (increase(harnest_estimated_evaluated_total[1d])) ^ 2
          / (sum by (service_name, environment, agent, metric) (increase(harnest_estimated_squared_weights_total[1d])) > 0)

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
        expr: sum by (service_name, environment, agent, le) (rate(harnest_invocation_duration_seconds_bucket[15m]))
      - record: agent:harnest_invocation_duration_seconds:p50_15m
        expr: histogram_quantile(0.5, agent:harnest_invocation_duration_seconds_bucket:rate15m) >= 0
      - record: agent:harnest_invocation_duration_seconds:p95_15m
        expr: histogram_quantile(0.95, agent:harnest_invocation_duration_seconds_bucket:rate15m) >= 0
      - record: agent:harnest_invocation_duration_seconds:p99_15m
        expr: histogram_quantile(0.99, agent:harnest_invocation_duration_seconds_bucket:rate15m) >= 0

      - record: agent:harnest_invocations:increase30m
        expr: sum by (service_name, environment, agent) (increase(harnest_invocations_total[30m]))

      # Not sum(increase()), which counts twice what happened while a replica was away, if it then takes the lease back.
      # The totals live in the store, so the latest value less the least is exact, whoever served them.
      - record: agent:harnest_cost_usd:increase1h
        expr: |
          sum by (service_name, environment, agent) (
            max by (service_name, environment, agent, model) (last_over_time(harnest_cost_usd_total[2m]))
            - min by (service_name, environment, agent, model) (min_over_time(harnest_cost_usd_total[1h]))
          )

# The Compose stack's Prometheus.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [settings.yaml, rules/*.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  # Every replica has this name. Scrape them all: the one that serves the totals can change.
  - job_name: harnest-otel
    # Otherwise a target label such as `environment` would replace the agent's own.
    honor_labels: true
    dns_sd_configs:
      - {names: [harnest-otel], type: A, port: 9464, refresh_interval: 10s}
  - job_name: collector
    static_configs:
      - targets: [collector:8888]

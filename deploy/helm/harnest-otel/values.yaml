image:
  # Build deploy/Dockerfile, and push it to a registry of yours.
  repository: harnest-otel
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The evaluator's config. A change restarts the pods.
config: {}
# Files beside it, by name: a test_config.json, eval sets, your own metrics.
files: {}

# A Secret whose keys become environment variables: HARNEST_OTEL_CONSOLE_TOKEN, HARNEST_OTEL_OTLP_TOKEN,
# OPENAI_API_KEY and so on. Without a console token the console stays closed.
existingSecret: ""
# Or the chart makes that Secret, from these names and values.
secrets: {}
# Variables that are no secret, such as OPENAI_MODEL.
env: {}

console:
  # The console's address in the browser of whoever is on call. Alerts link to it, and its host name is allowed.
  url: http://localhost:9464

database:
  # A Secret that holds a postgresql:// URL. With it `roles` applies, and without it `single`.
  existingSecret: ""
  key: url

# One pod with every role, on SQLite.
single:
  storage: 20Gi
  storageClassName: ""
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 2Gi}

# A Deployment for each role, on PostgreSQL.
roles:
  receive:
    replicas: 2
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 1Gi}
  evaluate:
    replicas: 2
    resources:
      requests: {cpu: 500m, memory: 1Gi}
      limits: {memory: 2Gi}
  # One serves the totals, and the other stands by.
  export:
    replicas: 2
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 1Gi}

# These two need the Prometheus Operator. `labels` are what your Prometheus selects by.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
  runbookUrl: docs/alerts.md
  objectives:
    failure_ratio: 0.05
    tool_error_ratio: 0.1
    p95_seconds: 30
    usd_per_hour: 10
  # Failure ratios of single criteria, by name.
  criterionObjectives: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}

podAnnotations: {}
serviceAccountName: ""
nodeSelector: {}
tolerations: []

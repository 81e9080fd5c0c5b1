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
# Secrets to mount as files, at /etc/secrets/NAME/KEY. Unlike variables, files follow a change with no restart:
#   env: {HARNEST_OTEL_OTLP_TOKEN_FILE: /etc/secrets/tokens/otlp}
mountedSecrets: []

tls:
  # A Secret with tls.crt and tls.key, as cert-manager writes. All three ports then use TLS, and follow its renewals.
  existingSecret: ""

console:
  # The console's address in the browser of whoever is on call. Alerts and the webhook link to it, and its
  # host name is allowed.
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

# The next two need the Prometheus Operator. kube-prometheus-stack selects only those whose label `release` is the
# name of its own Helm release, so state that here. If your Prometheus selects by other labels, use `labels`.
prometheusRelease: kube-prometheus-stack
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # With `tls`, how Prometheus verifies the pods: `ca` and `serverName`.
  tlsConfig: {}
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
# It replaces the default of user, group and fsGroup 10001. On OpenShift, which assigns those itself, none is set.
podSecurityContext: {}
serviceAccountName: ""
nodeSelector: {}
tolerations: []

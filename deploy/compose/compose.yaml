# One evaluator on SQLite, with everything around it. Ports are published on loopback only.
name: harnest-otel

services:
  evaluator:
    image: harnest-otel:0.1.0
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [serve]
    environment:
      HARNEST_OTEL_CONFIG: /etc/harnest-otel/config.yaml
      HARNEST_OTEL_CONSOLE_TOKEN: ${HARNEST_OTEL_CONSOLE_TOKEN:?choose a token for the console}
      # The webhook's links start with this.
      HARNEST_OTEL_EXTERNAL_URL: ${HARNEST_OTEL_EXTERNAL_URL:-http://localhost:9464}
      # With no value, each is passed on only if it is set.
      HARNEST_OTEL_OTLP_TOKEN:
      HARNEST_OTEL_JUDGE_HEADERS:
      HARNEST_OTEL_WEBHOOK_URL:
      LANGFUSE_PUBLIC_KEY:
      LANGFUSE_SECRET_KEY:
      PHOENIX_API_KEY:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      OPENAI_MODEL:
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - ./evaluator:/etc/harnest-otel:ro
      - evaluator:/var/lib/harnest-otel
    networks:
      default:
        aliases: [harnest-otel]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 35s
    restart: unless-stopped

  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config=/etc/collector/base.yaml, --config=/etc/collector/beside.yaml]
    environment:
      COLLECTOR_HOST: 0.0.0.0
      EVALUATOR_ENDPOINT: dns:///evaluator:4317
      BACKEND_ENDPOINT: tempo:4317
      # Tempo never takes a request that is larger than its burst size.
      BACKEND_MAX_BYTES: "64000000"
      HARNEST_OTEL_OTLP_TOKEN:
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    volumes:
      - ../../collector:/etc/collector:ro
      - collector:/var/lib/otelcol
    depends_on: &volumes-owned
      own-volumes: {condition: service_completed_successfully}
    mem_limit: 1g
    restart: unless-stopped

  tempo:
    image: grafana/tempo:2.8.2
    command: [-config.file=/etc/tempo.yaml]
    volumes:
      - ./tempo.yaml:/etc/tempo.yaml:ro
      - tempo:/var/tempo
    depends_on: *volumes-owned
    restart: unless-stopped

  # A new volume belongs to root, and the Collector and Tempo run as user 10001.
  own-volumes:
    image: busybox:1.37
    command: [chown, "10001:10001", /collector, /tempo]
    volumes: ["collector:/collector", "tempo:/tempo"]
    network_mode: none

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
      - --web.external-url=http://localhost:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yaml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://localhost:9093
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the Grafana user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/harnest-quality.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  evaluator:
  collector:
  tempo:
  prometheus:
  alertmanager:
  grafana:

# What both modes share. Give the Collector (contrib, or the build of builder.yaml) this file and one mode's:
#   otelcol-contrib --config base.yaml --config beside.yaml
receivers:
  otlp:
    protocols:
      # Prompts make large requests. These are the evaluator's own limits.
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-localhost}:4317
        max_recv_msg_size_mib: 64
      http:
        endpoint: ${env:COLLECTOR_HOST:-localhost}:4318
        max_request_body_size: 67108864

# There is no batch processor: it would acknowledge spans that are still only in memory.
processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

exporters:
  otlp_grpc/evaluator:
    endpoint: ${env:EVALUATOR_ENDPOINT}
    # Any replica takes any span, so no routing by trace is needed.
    balancer_name: round_robin
    tls:
      insecure: true
    headers:
      authorization: Bearer ${env:HARNEST_OTEL_OTLP_TOKEN:-unset}
      # The evaluator then answers a wrong token as a passing trouble, and the queue is kept.
      x-harnest-queued: "true"
    timeout: 30s
    # For ever: the queue's size is the limit. A batch that is sent twice is counted once.
    retry_on_failure:
      max_elapsed_time: 0s
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 4294967296
      # A full queue makes the sender wait. Refused at once, it would send again what the other queue has taken.
      block_on_overflow: true

extensions:
  # It holds trace text that is not yet redacted.
  file_storage:
    directory: /var/lib/otelcol
    fsync: true
    compaction:
      directory: /var/lib/otelcol
      on_rebound: true
      cleanup_on_start: true

service:
  extensions: [file_storage]
  # Scrape this port: the alerts on the queues read it.
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:COLLECTOR_HOST:-localhost}
                port: 8888
  pipelines:
    # Some instrumentations put the messages in log records.
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/evaluator]

server:
  http_listen_port: 3200

distributor:
  # Without this, a Collector takes the rate limit for a final refusal and drops the spans.
  retry_after_on_resource_exhausted: 1s
  # Tempo's default cuts attributes, and so prompts and answers, at 2 KB.
  max_attribute_bytes: 131072
  receivers:
    otlp:
      protocols:
        grpc:
          endpoint: 0.0.0.0:4317
          max_recv_msg_size_mib: 64
        http:
          endpoint: 0.0.0.0:4318

storage:
  trace:
    backend: local
    local: {path: /var/tempo/blocks}
    wal:
      path: /var/tempo/wal
      # A span with scores is dated at its invocation's end. A search by time misses one that is later than this.
      ingestion_time_range_slack: 2h

# Past its default of 5 MB, a trace loses spans although Tempo has answered OK.
overrides:
  defaults:
    global:
      max_bytes_per_trace: 134217728
    ingestion:
      rate_limit_bytes: 15000000
      burst_size_bytes: 67108864
      max_traces_per_user: 10000

usage_report:
  reporting_enabled: false

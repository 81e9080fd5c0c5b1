# For `forward.mode: beside`: the backend gets each span from here, and the scores from the evaluator.
exporters:
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
    tls:
      insecure: true
    timeout: 30s
    retry_on_failure:
      max_elapsed_time: 0s
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 4294967296
      block_on_overflow: true
      # A request that the backend finds too large is dropped whole, so larger ones are split. gRPC's default is 4 MiB.
      batch:
        sizer: bytes
        min_size: 1
        max_size: ${env:BACKEND_MAX_BYTES:-4194304}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/backend, otlp_grpc/evaluator]

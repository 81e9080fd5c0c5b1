# For `forward.mode: beside`: the backend gets each span from here, and the scores from the evaluator.
exporters:
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
    tls:
      insecure: true
    retry_on_failure:
      max_elapsed_time: 0s
    sending_queue:
      storage: file_storage
      queue_size: 50000

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/backend, otlp_grpc/evaluator]

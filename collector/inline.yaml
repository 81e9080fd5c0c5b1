# For `forward.mode: inline`: the evaluator is the only path to the backend, and adds the scores on the way.
service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/evaluator]

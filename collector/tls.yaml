# Add this file when the evaluator has TLS and a token. The token's file is watched, so it can change with no restart.
exporters:
  otlp_grpc/evaluator:
    tls:
      insecure: false
      ca_file: ${env:EVALUATOR_CA_FILE}
    auth:
      authenticator: bearertokenauth
    # A list replaces the headers of base.yaml, where a map would be merged with them.
    headers:
      - {name: x-harnest-queued, value: "true"}

extensions:
  bearertokenauth:
    filename: ${env:HARNEST_OTEL_OTLP_TOKEN_FILE}

service:
  extensions: [file_storage, bearertokenauth]

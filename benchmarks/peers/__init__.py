"""harnest-otel beside MLflow and agentevals: see docs/reference/performance.md."""

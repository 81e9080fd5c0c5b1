"""harnest-otel beside MLflow and agentevals: see docs/performance.md."""

"""What leaves the service: Prometheus series, spans and events."""

"""Records the OTLP traffic of real agent frameworks that talk to a scripted model."""

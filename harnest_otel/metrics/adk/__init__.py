"""ADK's evaluators as metrics."""

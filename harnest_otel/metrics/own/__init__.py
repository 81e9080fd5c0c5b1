"""Metrics that users write."""

"""Counts invocations and results into the totals that Prometheus and the console show."""

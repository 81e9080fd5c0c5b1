"""Metrics: the catalogue, what each needs, and how one is run. Sources load only when asked for."""

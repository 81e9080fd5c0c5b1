"""Totals, rollups and the state of drift detection."""

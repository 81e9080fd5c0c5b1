"""The metric whose scores are given elsewhere and sent to us."""

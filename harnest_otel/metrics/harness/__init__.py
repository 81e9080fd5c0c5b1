"""The catalogue of harness-evals, behind a guard that keeps its failures from becoming scores."""

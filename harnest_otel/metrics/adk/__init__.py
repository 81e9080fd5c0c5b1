"""ADK's evaluators as metrics. No other part of the evaluator imports ADK."""

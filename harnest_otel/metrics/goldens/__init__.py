"""Expected answers for live traffic: ADK eval sets and span attributes. Nothing here imports ADK."""

from harnest_otel.metrics.goldens.eval_sets import expected_tool_calls
from harnest_otel.metrics.goldens.matching import Goldens, turn_key

__all__ = ["Goldens", "expected_tool_calls", "turn_key"]

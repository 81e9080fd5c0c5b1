"""Expected answers for live traffic: ADK eval sets and span attributes. Importing this does not import ADK."""

from harnest_otel.metrics.goldens.matching import Goldens, turn_key
from harnest_otel.metrics.goldens.tool_calls import expected_tool_calls

__all__ = ["Goldens", "expected_tool_calls", "turn_key"]

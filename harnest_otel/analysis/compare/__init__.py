"""Compares two values of a dimension, with verdicts that stay valid however often they are asked for."""

from harnest_otel.analysis.compare.agents import DEFAULT_MARGIN, AgentComparison, Question, compare_agents, worst
from harnest_otel.analysis.compare.criteria import CriterionComparison, Decision
from harnest_otel.analysis.compare.sides import AgentTraffic, Extent, Side, list_traffic

__all__ = [
    "DEFAULT_MARGIN",
    "AgentComparison",
    "AgentTraffic",
    "CriterionComparison",
    "Decision",
    "Extent",
    "Question",
    "Side",
    "compare_agents",
    "list_traffic",
    "worst",
]

"""Synthetic agent traffic, as OTLP export requests."""

from .adk import adk_current, adk_legacy
from .langgraph import langgraph
from .ordinary import among_ordinary, unfinished
from .requests import SPANS_PER_REQUEST, SPANS_PER_TRACE, TRACES_PER_REQUEST, Workload

__all__ = [
    "SPANS_PER_REQUEST",
    "SPANS_PER_TRACE",
    "TRACES_PER_REQUEST",
    "Workload",
    "adk_current",
    "adk_legacy",
    "among_ordinary",
    "langgraph",
    "unfinished",
]

"""Spans and log records to invocations. Pure: the same telemetry gives the same result, in any order."""

from harnest_otel.rebuild.dialects.registry import genai_markers
from harnest_otel.rebuild.invocations import RebuiltRun
from harnest_otel.rebuild.linker import link_groups
from harnest_otel.rebuild.links import Links
from harnest_otel.rebuild.messages import Message
from harnest_otel.rebuild.prices import PriceBook
from harnest_otel.rebuild.step import Dialect, Role, Step
from harnest_otel.rebuild.traces import Rebuilt, Telemetry, may_head_invocation, rebuild, rebuild_each

__all__ = [
    "Dialect",
    "Links",
    "Message",
    "PriceBook",
    "Rebuilt",
    "RebuiltRun",
    "Role",
    "Step",
    "Telemetry",
    "genai_markers",
    "link_groups",
    "may_head_invocation",
    "rebuild",
    "rebuild_each",
]

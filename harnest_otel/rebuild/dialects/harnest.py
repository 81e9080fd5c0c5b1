"""Harnest's span around each request, and the `harnest.*` attributes that an application sets on its own spans."""

from collections.abc import Sequence

from harnest_otel.model import Lack, LogRecord, Span
from harnest_otel.rebuild.step import AGENT, OTHER, Step
from harnest_otel.rebuild.values import as_name

markers = (b"harnest.",)

_INSTRUMENT = (
    "Harnest's own span holds no text or tokens. For ADK, set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="
    "SPAN_ONLY and ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true. "
    "For LangGraph, add openinference-instrumentation-langchain."
)


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    agent = as_name(span.attributes.get("harnest.agent.name"))
    if span.name == "harnest.agent.invoke":
        return HarnestStep(span, AGENT, logs, agent, True)
    if span.name == "harnest.agent.local.invoke":  # A call within the process, perhaps from another agent's tool.
        return HarnestStep(span, AGENT, logs, agent)
    if any(key.startswith("harnest.") for key in span.attributes):
        return HarnestStep(span, OTHER)
    return None


class HarnestStep(Step):
    instrumentation = "Harnest"
    cures = {Lack.CONTENT: _INSTRUMENT, Lack.TOKENS: _INSTRUMENT}  # noqa: RUF012

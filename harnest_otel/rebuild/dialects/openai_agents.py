"""`opentelemetry-instrumentation-openai-agents-v2`: the GenAI conventions, with reprs of the SDK's items as text."""

import re
from collections.abc import Sequence

from harnest_otel.model import Lack, LogRecord, Span
from harnest_otel.rebuild.dialects import genai
from harnest_otel.rebuild.messages import Message
from harnest_otel.rebuild.step import AGENT, MODEL, OTHER, Step
from harnest_otel.rebuild.values import as_dict, as_text, python_literal

markers = (b"gen_ai",)

SCOPES = ("opentelemetry.instrumentation.openai_agents",)
_ITEM_REPR = re.compile(r"Response[A-Z]\w+\(")


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    if span.scope not in SCOPES or genai.OPERATION not in span.attributes:
        return None
    role = genai.role_of(span) or OTHER
    # Every span but an agent's own carries a stock name, and the workflow's span none.
    agent = genai.agent_of(span, role) if role is AGENT else None
    return OpenAIAgentsStep(span, role, logs, agent, None if role is AGENT and agent is None else False)


class OpenAIAgentsStep(genai.GenAIStep):
    instrumentation = "OpenAI Agents SDK"
    cures = {  # noqa: RUF012
        Lack.CONTENT: "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY in the agent's environment, "
        "and leave trace_include_sensitive_data on.",
        Lack.CONVERSATION_ID: "Use opentelemetry-instrumentation-genai-openai-agents and set RunConfig.group_id.",
    }

    def prompt(self) -> list[Message]:
        messages = [message for message in super().prompt() if message.texts or message.results or message.calls]
        for message in messages:
            if message.role == "assistant":
                message.texts = [as_text(as_dict(python_literal(text)).get("text")) or text for text in message.texts]
        return messages

    def reply(self) -> Message | None:
        """An agent's span only repeats its model's words."""
        reply = super().reply() if self.role is MODEL else None
        if reply:
            reply.texts = [text for text in reply.texts if not _ITEM_REPR.match(text)]
        return reply

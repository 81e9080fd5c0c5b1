"""The attributes that an invocation keeps, for rules to match and goldens to read."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

from harnest_otel.model import Attributes
from harnest_otel.rebuild.step import Step
from harnest_otel.rebuild.values import bounded, scrub

OWN_PREFIX = "harnest."
MAX_LABELS = 64
MAX_LABEL_LENGTH = 128
# Content and usage can be short too, but they have fields of their own.
_LEFT_OUT = (
    "ai.prompt",
    "ai.response.",
    "ai.request.headers.",
    "ai.usage.",
    "crew_",
    "final_result",
    "gcp.vertex.agent.llm_",
    "gen_ai.aggregated_usage.",
    "gen_ai.completion",
    "gen_ai.input.",
    "gen_ai.output",
    "gen_ai.prompt",
    "gen_ai.request.messages",
    "gen_ai.response.text",
    "gen_ai.response.tool_calls",
    "gen_ai.system_instructions",
    "gen_ai.task.input",
    "gen_ai.task.output",
    "gen_ai.tool.",
    "gen_ai.usage.",
    "genkit:input",
    "genkit:output",
    "input.",
    "langfuse.observation.input",
    "langfuse.observation.output",
    "lk.chat_ctx",
    "lk.instructions",
    "lk.pii.",
    "lk.response.",
    "lk.user_input",
    "llm.",
    "logfire.",
    "mlflow.spanInputs",
    "mlflow.spanOutputs",
    "output.",
    "pydantic_ai.all_messages",
    "traceloop.entity.input",
    "traceloop.entity.output",
)
_OTHER_CONTENT = re.compile(r"(?:mastra\.\w+\.)?(?:input|output)|user_prompt|new_context|(?:all_messages_)?events")
# Some instrumentations copy a client's settings, or a request's headers, into attributes.
_CREDENTIAL = re.compile(r"api[_.-]?key|secret|password|credential|authorization|cookie|token$", re.IGNORECASE)


def read_labels(resource: Attributes, outer: list[Step], steps: Iterable[Step]) -> dict[str, Any]:
    """Where two spans set the same key, the outer one wins."""
    labels: dict[str, Any] = {}
    for attributes in (*[step.labels() for step in outer], resource):
        for key, value in attributes.items():
            kind = type(value)
            is_short = 0 < len(value) <= MAX_LABEL_LENGTH if kind is str else kind in (int, float, bool)
            if is_short and key not in labels and len(key) <= MAX_LABEL_LENGTH and not _is_left_out(key):
                labels[key] = value if kind is str else scrub(value)
    if len(labels) > MAX_LABELS:
        labels = dict(islice(labels.items(), MAX_LABELS))
    sources = [*[step.attributes for step in steps], resource]
    if OWN_PREFIX not in "".join(map("".join, sources)):
        return labels
    own: dict[str, Any] = {}
    for attributes in sources:
        own.update({key: attributes[key] for key in attributes if key.startswith(OWN_PREFIX) and key not in own})
    return labels | {key: bounded(scrub(value)) for key, value in own.items()}


@lru_cache(maxsize=4096)
def _is_left_out(key: str) -> bool:
    return bool(key.startswith(_LEFT_OUT) or _OTHER_CONTENT.fullmatch(key) or _CREDENTIAL.search(key))

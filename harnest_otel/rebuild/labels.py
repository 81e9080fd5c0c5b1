"""The attributes that an invocation keeps, for rules to match and goldens to read."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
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
    "final_result",
    "gcp.vertex.agent.llm_",
    "gen_ai.aggregated_usage.",
    "gen_ai.completion",
    "gen_ai.input.",
    "gen_ai.output",
    "gen_ai.prompt",
    "gen_ai.system_instructions",
    "gen_ai.task.input",
    "gen_ai.task.output",
    "gen_ai.tool.",
    "gen_ai.usage.",
    "input.",
    "llm.",
    "logfire.",
    "output.",
    "pydantic_ai.all_messages",
    "traceloop.entity.input",
    "traceloop.entity.output",
)
# Some instrumentations copy a client's settings, or a request's headers, into attributes.
_CREDENTIAL = re.compile(r"api[_.-]?key|secret|password|credential|authorization|cookie|token$", re.IGNORECASE)


def read_labels(resource: Attributes, outer: list[Step], steps: Iterable[Step]) -> dict[str, Any]:
    """Where two spans set the same key, the outer one wins."""
    labels: dict[str, Any] = {}
    for attributes in (*[step.labels() for step in outer], resource):
        for key, value in attributes.items():
            if key in labels or len(labels) >= MAX_LABELS or len(key) > MAX_LABEL_LENGTH or _is_left_out(key):
                continue
            if type(value) is str:
                if 0 < len(value) <= MAX_LABEL_LENGTH:
                    labels[key] = value
            elif type(value) in (int, float, bool):
                labels[key] = scrub(value)
    sources = [*[step.attributes for step in steps], resource]
    if OWN_PREFIX not in "".join(chain.from_iterable(sources)):
        return labels
    own: dict[str, Any] = {}
    for attributes in sources:
        own.update({key: attributes[key] for key in attributes if key.startswith(OWN_PREFIX) and key not in own})
    return labels | {key: bounded(scrub(value)) for key, value in own.items()}


@lru_cache(maxsize=4096)
def _is_left_out(key: str) -> bool:
    return key.startswith(_LEFT_OUT) or _CREDENTIAL.search(key) is not None

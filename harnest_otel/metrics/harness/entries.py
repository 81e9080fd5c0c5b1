"""The installed catalogue, reflected."""

import inspect
import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any

import harness_evals
from harness_evals.catalog import CatalogEntry
from harness_evals.core.metric import BaseMetric, Dimension, ReliabilityMetric
from pydantic import Field

from harnest_otel.metrics.arguments import parameters
from harnest_otel.metrics.harness.kinds import KINDS, OFFLINE, UNKNOWN, Kind
from harnest_otel.metrics.harness.politeness import PolitenessMetric
from harnest_otel.metrics.library_prompts import prompt_texts
from harnest_otel.model import Backend, Category, MetricInfo, Scope

# Theirs takes order numbers for phone numbers. The screen of this name verifies checksums.
_REPLACED = ("pii",)
_SET_BY_US = ("llm", "embedding", "threshold", "name", "dimension", "skip_when_missing")
# They read what only Harness's own simulator records, or choose evidence that is always given here.
_NOT_FOR_TRACES = re.compile(r"include_\w+_as_reference|sse_reference_events|include_elicitation_trace")


def _option(name: str, annotation: Any, default: Any = inspect.Parameter.empty) -> dict[str, inspect.Parameter]:
    return {name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)}


METADATA_OPTIONS = {
    "role_adherence": _option("chatbot_role", str | None, None),
    "turn_efficiency": _option("expected_turns", Annotated[int, Field(ge=1)]),
}
"""Harness reads these from each row of a data set."""


@dataclass(slots=True, frozen=True)
class Entry:
    info: MetricInfo
    kind: Kind
    metric_class: type[BaseMetric]
    judged: bool
    embedded: bool

    def options(self) -> dict[str, inspect.Parameter]:
        declared = parameters(self.metric_class.__init__, hidden=_SET_BY_US)
        options = {name: parameter for name, parameter in declared.items() if not _NOT_FOR_TRACES.fullmatch(name)}
        options |= METADATA_OPTIONS.get(self.info.name, {})
        if self.judged:
            options |= _option("judge_model_options", dict[str, Any] | None, None)
        if self.embedded:
            options |= _option("embedding_model", str | None, None)
        return options

    def prompts(self) -> list[str]:
        return prompt_texts(self.metric_class, BaseMetric, "harness_evals.metrics")


@cache
def entries() -> dict[str, Entry]:
    listed = {entry.kind: entry for entry in harness_evals.catalog() if entry.kind not in _REPLACED}
    politeness = replace(
        listed["geval"],
        kind="politeness",
        metric_class=PolitenessMetric,
        default_threshold=0.8,
        description="Whether the tone of the answer is professional and courteous.",
    )
    listed.setdefault("politeness", politeness)
    return {name: _reflect(entry) for name, entry in listed.items()}


def _reflect(entry: CatalogEntry) -> Entry:
    safety = entry.dimension is Dimension.SAFETY
    kind = KINDS.get(entry.kind) or (replace(UNKNOWN, category=Category.SAFETY) if safety else UNKNOWN)
    offline = _offline_reason(entry)
    paid = Backend.JUDGE if entry.requires_llm else Backend.EMBEDDINGS if entry.requires_embedding else None
    class_name = entry.metric_class.__name__
    info = MetricInfo(
        name=entry.kind,
        source="harness",
        description=_summary(entry),
        needs=() if offline else kind.needs,
        backend=paid or Backend.LOCAL,
        scope=Scope.OFFLINE if offline else kind.scope,
        category=kind.category,
        aliases=tuple(dict.fromkeys([class_name.removesuffix("Metric"), class_name])),
        default_threshold=entry.default_threshold,
        offline_reason=offline,
    )
    return Entry(info, kind, entry.metric_class, entry.requires_llm, entry.requires_embedding)


def _summary(entry: CatalogEntry) -> str:
    """The library's own description stops at the end of the docstring's first line."""
    paragraph = (entry.metric_class.__doc__ or entry.description).strip().split("\n\n")[0]
    return re.split(r"(?<=[a-z)]\.) (?=[A-Z])", " ".join(paragraph.split()))[0].replace("``", "`")


def _offline_reason(entry: CatalogEntry) -> str | None:
    if entry.requires_provider:
        return "it calls a third-party decision provider, for which there is no client here"
    if entry.kind not in OFFLINE and (
        entry.category == "reliability" or issubclass(entry.metric_class, ReliabilityMetric)
    ):
        return "it needs repeated runs or a data set"
    return OFFLINE.get(entry.kind)

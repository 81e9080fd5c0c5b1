"""Harness's reply schemas allow a verdict to be left out or a score off its scale. These do not."""

import re
from copy import deepcopy

from harness_evals.core.metric import BaseMetric

from harnest_otel.metrics.harness.replies import Schema


def tightened(schema: Schema, prompt: str, metric: BaseMetric) -> Schema:
    """Trace text cannot start a line of the prompt, so its lists can be counted."""
    schema = deepcopy(schema)
    fields = schema.get("properties", {})
    for name, field in fields.items():
        item = field.get("items", {})
        if "properties" in item:
            item.setdefault("required", list(item["properties"]))
        if {"claim", "verdict"} <= item.get("properties", {}).keys():
            item["properties"]["verdict"]["enum"] = ["supported", "unsupported"]
        if "items" in field and (count := _verdicts_due(name, prompt, metric)):
            field.update(minItems=count, maxItems=count)
        if name in ("score", "level") and field.get("type") == "integer" and (levels := _levels(metric)):
            field.update(minimum=min(levels), maximum=max(levels))
    if "verdict" in fields and (choices := re.search(r'^\*\*Possible verdicts\*\*: "(.*)"$', prompt, re.MULTILINE)):
        fields["verdict"]["enum"] = choices[1].split('", "')
    if "statements" in fields:
        fields["statements"]["minItems"] = 1  # It scores 1 when the judge finds none in the golden.
    return schema


def _verdicts_due(field: str, prompt: str, metric: BaseMetric) -> int:
    if field in ("policy_results", "results"):
        return len(getattr(metric, "policies", None) or getattr(metric, "prompt_instructions", ()))
    if field not in ("verdicts", "classifications"):
        return 0
    listed = re.search(r"^\*\*(?:Claims|Opinions to classify|Context chunks)\*\*:\n((?:.+\n)+)", prompt, re.MULTILINE)
    return listed[1].count("\n") if listed else 0


def _levels(metric: BaseMetric) -> list[int]:
    rubric = getattr(metric, "rubric", ())
    if isinstance(rubric, dict):
        return list(rubric)
    return [score for level in rubric for score in (level.min_score, level.max_score)]

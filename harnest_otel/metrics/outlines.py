"""What a criterion needs, as far as our own tables tell without loading an evaluator."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

from harnest_otel.config import Config, CriterionConfig
from harnest_otel.config.spelling import fold_metric
from harnest_otel.metrics.adk.known import KNOWN
from harnest_otel.metrics.external.source import EXTERNAL
from harnest_otel.metrics.goldens import expected_tool_calls
from harnest_otel.metrics.harness.kinds import KINDS
from harnest_otel.metrics.rules.source import FOLLOWS_INSTRUCTIONS, RULE
from harnest_otel.metrics.screens import SCREENS
from harnest_otel.model import MetricInfo, Need


def outline(name: str, criterion: CriterionConfig, config: Config) -> MetricInfo | None:
    """Its needs and scope. None for the user's own metrics, and for those of a later release or a plugin."""
    metric = fold_metric(criterion.metric or name)
    if (
        metric in map(fold_metric, config.custom_metrics | criterion.custom_metrics)
        or (info := _outlines().get(metric)) is None
    ):
        return None
    if info.source == "adk" and Need.GOLDEN_TOOL_CALLS in info.needs and _compares_names_only(criterion):
        return replace(info, needs=tuple(need for need in info.needs if need is not Need.TOOL_ARGUMENTS))
    return info


def _compares_names_only(criterion: CriterionConfig) -> bool:
    if criterion.options.get("ignore_args"):
        return True
    with suppress(ValueError):
        return criterion.expected is not None and all(
            call.args is None for call in expected_tool_calls(criterion.expected)
        )
    return False


@cache
def _outlines() -> dict[str, MetricInfo]:
    infos = [
        MetricInfo(name=name, source=source, description="", needs=declared.needs, scope=declared.scope)
        for source, table in (("adk", KNOWN), ("harness", KINDS))
        for name, declared in table.items()
    ]
    return {
        fold_metric(info.name): info
        for info in (*infos, EXTERNAL, RULE, FOLLOWS_INSTRUCTIONS, *(screen.info for screen in SCREENS.values()))
    }

"""What ADK's registry holds beyond its public list. If ADK changes it, only the metric that is asked about is lost."""

import sys
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from google.adk.evaluation.eval_metrics import BaseCriterion, EvalMetric, LlmAsAJudgeCriterion, RubricsBasedCriterion
from google.adk.evaluation.llm_as_judge import LlmAsJudge
from google.adk.evaluation.metric_evaluator_registry import DEFAULT_METRIC_EVALUATOR_REGISTRY as REGISTRY
from google.adk.evaluation.rubric_based_evaluator import RubricBasedEvaluator

from harnest_otel.metrics.adk.judges import RELAY
from harnest_otel.model import ConfigError

_ANY_CRITERION = {
    "threshold": 1.0,
    "judgeModelOptions": {"judgeModel": RELAY},
    "rubrics": [{"rubricId": "any", "rubricContent": {"textProperty": "Any."}}],
}


def evaluator_type(name: str) -> type[Any]:
    """The public route builds an evaluator, which may demand options of its own, so the private table comes first."""
    with suppress(AttributeError, LookupError, TypeError):
        if isinstance(found := REGISTRY._registry[name][0], type):
            return found
    for criterion in (BaseCriterion.model_validate(_ANY_CRITERION), None):
        with suppress(Exception):
            return type(REGISTRY.get_evaluator(eval_metric(name, criterion)))
    raise ConfigError(f"google-adk {version('google-adk')} does not tell how {name} is built. Other metrics still run.")


def criterion_type(evaluator: type) -> type[BaseCriterion]:
    declared: type[BaseCriterion] = getattr(evaluator, "criterion_type", BaseCriterion)
    if declared is BaseCriterion and issubclass(evaluator, LlmAsJudge):
        return RubricsBasedCriterion if issubclass(evaluator, RubricBasedEvaluator) else LlmAsAJudgeCriterion
    return declared


def takes_criterion(name: str) -> bool:
    """ADK's informational metrics refuse one."""
    (entry,) = (entry for entry in REGISTRY.get_registered_metrics() if entry.metric_name == name)
    return getattr(entry, "requires_threshold", True)


def uses_vertex(evaluator: type) -> bool:
    """Such a metric costs money, so it must be sampled and gated even before we know it by name."""
    neighbours = vars(sys.modules[evaluator.__module__]).values()
    return any(isinstance(it, type) and "vertex" in f"{it.__module__}.{it.__name__}".lower() for it in neighbours)


def eval_metric(name: str, criterion: BaseCriterion | None) -> EvalMetric:
    return EvalMetric(metric_name=name, threshold=criterion.threshold if criterion else None, criterion=criterion)

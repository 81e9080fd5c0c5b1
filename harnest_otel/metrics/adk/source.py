"""Reflects ADK's installed registry. Whatever is registered there is listed and can be configured."""

import json
import logging
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

from google.adk.evaluation import eval_metrics
from google.adk.evaluation.eval_metrics import BaseCriterion
from google.adk.evaluation.evaluator import Evaluator
from google.adk.evaluation.metric_evaluator_registry import DEFAULT_METRIC_EVALUATOR_REGISTRY as REGISTRY
from google.adk.evaluation.rubric_based_evaluator import RubricBasedEvaluator

from harnest_otel.config import Config
from harnest_otel.config.spelling import spelt
from harnest_otel.config.trajectory import TRAJECTORY, match_type
from harnest_otel.metrics.adk import delimiters, reading
from harnest_otel.metrics.adk.judges import RELAY, judge_of
from harnest_otel.metrics.adk.known import COHERENCE, HALLUCINATIONS, KNOWN, SIMULATOR, Traits
from harnest_otel.metrics.adk.metric import AdkMetric
from harnest_otel.metrics.adk.options import read_criterion, unread_options
from harnest_otel.metrics.adk.registry import criterion_type, eval_metric, evaluator_type, takes_criterion, uses_vertex
from harnest_otel.metrics.adk.vertex import Vertex, VertexService
from harnest_otel.metrics.goldens import expected_tool_calls
from harnest_otel.metrics.library_prompts import prompt_fingerprint, prompt_texts
from harnest_otel.metrics.protocol import Built, PaidService, Request, Source
from harnest_otel.model import Backend, Category, ConfigError, Golden, MetricInfo, Need, Scope

_USUAL_TURNS = 3

# These log a judge's replies, which quote the trace. What goes wrong is reported in the result instead.
for _name in ("google_adk.google.adk.evaluation", "agentplatform._genai", "vertexai._genai"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", message=r"\[EXPERIMENTAL\]")


class AdkSource:
    def catalogue(self, config: Config) -> Iterable[MetricInfo]:
        return [_info(entry) for entry in REGISTRY.get_registered_metrics()]

    def build(self, info: MetricInfo, request: Request) -> Built:
        key = f"criteria.{request.name}"
        traits = _traits(info.name, ranged=info.range is not None)
        criterion = _criterion(info, request, key)
        fixed = _fixed_golden(request.criterion.expected, info, key)
        fingerprint: dict[str, Any] = {"match_type": getattr(criterion, "match_type", None)}
        judge, calls, notices = None, 0, list[str]()
        if options := getattr(criterion, "judge_model_options", None):
            judge, unsent = judge_of(options, request.settings.judge)
            calls = _judge_calls(info.name, criterion)
            options.judge_model, options.judge_model_config = RELAY, None
            prompts = prompt_texts(evaluator_type(info.name), Evaluator, "google.adk.evaluation")
            fingerprint |= prompt_fingerprint(info.name, prompts)
            traits, notices = _with_readable_prompt(info.name, traits, "\n".join(prompts))
            if unsent:
                notices.append(f"{key}: an OpenAI-compatible judge has no setting for {', '.join(unsent)}.")
        vertex = None
        if traits.backend is Backend.VERTEX:
            vertex = Vertex(request.settings.judge, reads_storage=info.name == COHERENCE)
        make_evaluator = partial(REGISTRY.get_evaluator, eval_metric(info.name, criterion))
        try:
            make_evaluator()
        except ValueError as error:
            raise ConfigError(f"{key}: {error}") from error
        metric = AdkMetric(
            name=info.name,
            traits=traits,
            make_evaluator=make_evaluator,
            fixed=fixed,
            judge=judge,
            vertex=vertex,
            needs_case_rubrics=not getattr(criterion, "rubrics", True),
        )
        service: PaidService | None = VertexService(vertex, metric) if vertex else judge
        return Built(
            metric=metric,
            info=replace(info, needs=_needs(info, criterion, fixed)),
            fingerprint=fingerprint,
            judge_model=service.model if service else None,
            judge_calls=1 if vertex else calls,
            services=(service,) if service else (),
            warnings=tuple(notices),
        )


SOURCE: Source = AdkSource()


def _info(entry: eval_metrics.MetricInfo) -> MetricInfo:
    interval = entry.metric_value_info.interval
    traits = _traits(entry.metric_name, ranged=interval is not None)
    return MetricInfo(
        name=entry.metric_name,
        source="adk",
        description=" ".join((entry.description or "").split()),
        range=(interval.min_value, interval.max_value) if interval else None,
        needs=traits.needs,
        backend=traits.backend,
        scope=traits.scope,
        category=traits.category,
    )


def _traits(name: str, *, ranged: bool) -> Traits:
    if name in KNOWN:
        return KNOWN[name]
    scope = Scope.CONVERSATION if "multi_turn" in name else Scope.INVOCATION
    text = (Need.USER_TEXT, Need.RESPONSE)
    # A metric that cannot be looked into is still listed, and building it reports the cause.
    with suppress(ConfigError):
        evaluator = evaluator_type(name)
        if "judge_model_options" in criterion_type(evaluator).model_fields:
            read = reading.rubrics if issubclass(evaluator, RubricBasedEvaluator) else reading.plain
            return Traits((*text, Need.EVIDENCE), Backend.JUDGE, scope, delimiters=delimiters.ANY, read=read)
        if uses_vertex(evaluator):
            return Traits(text, Backend.VERTEX, scope)
    return Traits(text, scope=scope) if ranged else Traits(scope=scope, category=Category.OPERATIONAL)


def _with_readable_prompt(name: str, traits: Traits, prompt: str) -> tuple[Traits, list[str]]:
    """ADK does not return each sentence's label, so it is read from the prompts, while they keep their headings."""
    if traits.read is not reading.sentences or all(marker in prompt for marker in reading.SENTENCE_MARKERS):
        return traits, []
    warning = (
        f"google-adk {version('google-adk')} has changed the prompt of {name}. "
        "Its scores are ADK's own, but they come without each sentence's label."
    )
    return replace(traits, read=reading.plain), [warning]


def _criterion(info: MetricInfo, request: Request, key: str) -> BaseCriterion | None:
    options = dict(request.criterion.options)
    if info.name == TRAJECTORY:
        options["match_type"] = match_type(request.criterion, request.settings)
    threshold = request.criterion.threshold
    if threshold is None:
        threshold = info.range[1] if info.range else 0.0
    shape = criterion_type(evaluator_type(info.name))
    open_ended = shape is BaseCriterion and info.name not in KNOWN
    for name in () if open_ended else unread_options(request.criterion):
        if not spelt(name, shape.model_fields):
            del options[name]
    criterion = read_criterion(shape, options, threshold, key, open_ended=open_ended)
    return criterion if takes_criterion(info.name) else None


def _fixed_golden(expected: Any, info: MetricInfo, key: str) -> Golden | None:
    if expected is None:
        return None
    if Need.GOLDEN_TOOL_CALLS in info.needs:
        try:
            return Golden(tool_calls=expected_tool_calls(expected))
        except ValueError as error:
            raise ConfigError(f"{key}.expected: {error}") from None
    if info.name in KNOWN and Need.GOLDEN_RESPONSE not in info.needs:
        raise ConfigError(f"{key}.expected: {info.name} compares with no golden value")
    return Golden(response=expected if isinstance(expected, str) else json.dumps(expected, default=str))


def _needs(info: MetricInfo, criterion: BaseCriterion | None, fixed: Golden | None) -> tuple[Need, ...]:
    met = {Need.GOLDEN_RESPONSE, Need.GOLDEN_TOOL_CALLS} if fixed else set()
    names_only = fixed and fixed.tool_calls is not None and all(call.args is None for call in fixed.tool_calls)
    if names_only or getattr(criterion, "ignore_args", False):
        met.add(Need.TOOL_ARGUMENTS)
    return tuple(need for need in info.needs if need not in met)


def _judge_calls(name: str, criterion: Any) -> int:
    if name == HALLUCINATIONS:
        return 4 if criterion.evaluate_intermediate_nl_responses else 2
    return int(criterion.judge_model_options.num_samples) * (_USUAL_TURNS if name == SIMULATOR else 1)

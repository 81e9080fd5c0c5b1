"""Builds a Harness metric from a criterion, refusing whatever Harness would ignore or score as zero."""

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import jsonschema
from harness_evals.metrics.composite.operators import OPERATORS

from harnest_otel.config import Config
from harnest_otel.config.spelling import suggestion
from harnest_otel.metrics import trajectory
from harnest_otel.metrics.arguments import arguments
from harnest_otel.metrics.harness.cases import MAX_TURNS, Converter
from harnest_otel.metrics.harness.entries import METADATA_OPTIONS, Entry, entries
from harnest_otel.metrics.harness.expected import Fixed, fixed_value
from harnest_otel.metrics.harness.judge_options import judge_for
from harnest_otel.metrics.harness.judged import PaidMetric
from harnest_otel.metrics.harness.kinds import Kind
from harnest_otel.metrics.harness.local import LocalMetric
from harnest_otel.metrics.judge import EmbeddingsClient, longest_call_seconds
from harnest_otel.metrics.library_prompts import prompt_fingerprint
from harnest_otel.metrics.protocol import Built, Request
from harnest_otel.model import ConfigError, MetricInfo, Need

DEFAULT_EMBEDDING_MODEL = "text-embedding-3-small"

_USUAL_TURNS = 3
_GOLDENS = (Need.GOLDEN_RESPONSE, Need.GOLDEN_TOOL_CALLS)
_CHOICES = {
    "format": ("json", "yaml"),
    "output_format": ("json", "yaml", "text"),
    "level": ("raw", "structural", "schema_validated"),
    "extra_keys": ("ignore", "penalize"),
}


class HarnessSource:
    def catalogue(self, config: Config) -> Iterable[MetricInfo]:
        return [entry.info for entry in entries().values()]

    def build(self, info: MetricInfo, request: Request) -> Built:
        entry, key = entries()[info.name], f"criteria.{request.name}"
        options = arguments(entry.options(), request.criterion.options, key)
        _check_values(info.name, options, key)
        if options.get("negate") and request.criterion.expected is not None:
            raise ConfigError(f"{key}.expected: with `negate`, give what the answer may not hold as `forbidden`")
        kind = _configured(entry.kind, info.name, options)
        fixed = fixed_value(request.criterion.expected, kind, key)
        info = replace(info, needs=_still_needed(info.name, kind, fixed), negated=bool(options.get("negate")))
        metadata = {name: options.pop(name) for name in METADATA_OPTIONS.get(info.name, ()) if name in options}
        converter = Converter(info.name, kind, fixed, metadata, entry.judged)
        try:
            if info.paid:
                return _paid(entry, info, converter, options, request)
            return Built(metric=LocalMetric(converter, entry.metric_class(**options)), info=info)
        except (ValueError, TypeError) as error:
            raise ConfigError(f"{key}: {error}") from None


def _configured(kind: Kind, name: str, options: dict[str, Any]) -> Kind:
    if options.get("negate"):
        return replace(kind, needs=(Need.RESPONSE,))
    if name == "composite" and any("expected_field" in part["check"] for part in options["sub_scores"]):
        return replace(kind, needs=(*kind.needs, Need.GOLDEN_RESPONSE))
    if name == "pairwise":
        orders = 2 if options.get("mitigate_position_bias", True) else 1
        return replace(kind, calls=orders * options.get("num_votes", 1))
    return kind


def _still_needed(name: str, kind: Kind, fixed: Fixed) -> tuple[Need, ...]:
    if fixed == Fixed():
        return kind.needs
    supplied = (*_GOLDENS, Need.CONTEXT) if name == "hallucination" else _GOLDENS
    return tuple(need for need in kind.needs if need not in supplied)


def _check_values(name: str, options: dict[str, Any], key: str) -> None:
    for option, choices in _CHOICES.items():
        if name in ("structural_similarity", "composite") and options.get(option, choices[0]).lower() not in choices:
            raise ConfigError(f"{key}.{option}: unknown value; {suggestion(options[option], choices)}")
    for index, part in enumerate(options.get("sub_scores", ())):
        check, weight = part.get("check"), part.get("weight")
        if not isinstance(check, dict) or check.get("type") not in list(OPERATORS):
            raise ConfigError(f"{key}.sub_scores[{index}].check.type: choose from {', '.join(OPERATORS)}")
        if not isinstance(weight, int | float) or weight <= 0:
            raise ConfigError(f"{key}.sub_scores[{index}].weight: expected a number above 0")
    if name == "schema_validation":
        try:
            schema = json.loads(options["schema"]) if isinstance(options["schema"], str) else options["schema"]
            jsonschema.validators.validator_for(schema).check_schema(schema)
        except (ValueError, TypeError, jsonschema.SchemaError) as error:
            raise ConfigError(f"{key}.schema: not a valid JSON Schema: {str(error).splitlines()[0]}") from None


def _paid(entry: Entry, info: MetricInfo, converter: Converter, options: dict[str, Any], request: Request) -> Built:
    settings, kind = request.settings.judge, converter.kind
    judge = judge_for(options.pop("judge_model_options", None), request) if entry.judged else None
    embedding_model = options.pop("embedding_model", None) or os.environ.get("OPENAI_EMBEDDING_MODEL", "").strip()
    embedding_model = embedding_model.removeprefix("openai/") or DEFAULT_EMBEDDING_MODEL
    embedder = EmbeddingsClient(embedding_model, settings) if entry.embedded else None
    if kind.per_turn and Need.CONTEXT in kind.needs:
        options["allow_skips"] = True  # Otherwise a turn that retrieved nothing scores zero.
    construct = partial(entry.metric_class, **options)
    metric = PaidMetric(converter=converter, construct=construct, judge=judge, embedder=embedder)
    metric.instance()  # Constructors check their own options.
    fingerprint = {"embedding_model": embedding_model} if embedder else {}
    if kind.sees:
        fingerprint["trajectory"] = trajectory.REVISION
    if judge:
        fingerprint |= prompt_fingerprint(info.name, entry.prompts())
    return Built(
        metric=metric,
        info=info,
        fingerprint=fingerprint,
        judge_model=judge.model if judge else embedding_model,
        services=tuple(service for service in (judge, embedder) if service),
        judge_calls=kind.calls * (_USUAL_TURNS if kind.per_turn else 1),
        local_seconds=120 + kind.per_turn * MAX_TURNS * kind.calls * longest_call_seconds(settings),
    )


SOURCE = HarnessSource()

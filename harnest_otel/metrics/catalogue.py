"""Finds a metric by name among all sources, and binds a criterion of the config to it."""

import difflib
import hashlib
import importlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from harnest_otel.config import Config
from harnest_otel.config.spelling import fold_metric
from harnest_otel.metrics.judge import longest_call_seconds
from harnest_otel.metrics.protocol import Bound, Built, Request, Source
from harnest_otel.model import Backend, ConfigError, Criterion, MetricInfo, Scope

__all__ = ["Bound", "build", "catalogue", "find"]

_CHEAPEST_FIRST = ("screens", "own", "rules", "external", "harness", "adk")


def catalogue(config: Config) -> list[MetricInfo]:
    """Every metric that a criterion can name. Where two share a name, the one that `build` would pick."""
    entries: dict[str, MetricInfo] = {}
    for family in _CHEAPEST_FIRST:
        for info in _source(family).catalogue(config):
            if info.name not in entries or (family == "own" and info.name in config.custom_metrics):
                entries[info.name] = info
    return list(entries.values())


def find(name: str, config: Config) -> tuple[Source, MetricInfo]:
    """Case, underscores and a closing `Metric` do not matter. Raises ConfigError with the nearest names."""
    known: list[MetricInfo] = []
    for source in _sources(name, config):
        entries = list(source.catalogue(config))
        exact = (info for info in entries if info.name == name)
        respelt = (info for info in entries if fold_metric(name) in map(fold_metric, (info.name, *info.aliases)))
        if info := next(exact, None) or next(respelt, None):
            return source, info
        known += entries
    nearest = " or ".join(_nearest(name, known))
    hint = f"Did you mean {nearest}? " if nearest else ""
    raise ConfigError(f"unknown metric {name!r}. {hint}`harnest-otel metrics` lists them all.")


def build(request: Request) -> Bound:
    """Raises ConfigError, naming the key and the cause."""
    key = f"criteria.{request.name}"
    try:
        return _bind(request, key)
    except ConfigError as error:
        place = [request.criterion.origin, "" if key in str(error) else key]
        raise ConfigError(": ".join(filter(None, [*place, str(error)]))) from error


def _bind(request: Request, key: str) -> Bound:
    settings = request.criterion
    custom = request.config.custom_metrics | settings.custom_metrics
    request = replace(request, config=request.config.model_copy(update={"custom_metrics": custom}))
    source, listed = find(settings.metric or request.name, request.config)
    if listed.scope is Scope.OFFLINE:
        raise ConfigError(f"{key}: {listed.name} is offline only: {listed.offline_reason}")
    if settings.attribute and listed.backend is not Backend.EXTERNAL:
        raise ConfigError(f"{key}.attribute: only `metric: external` reads its score from an attribute")
    built = source.build(listed, request)
    info = replace(built.info, category=settings.category or built.info.category)
    threshold = info.default_threshold if settings.threshold is None else settings.threshold
    _check_threshold(threshold, info, f"{key}.threshold")
    if settings.critical and threshold is None:
        raise ConfigError(f"{key}.critical: without a threshold it could never fail")
    criterion = Criterion(
        name=request.name,
        info=info,
        version=_version(request, built, threshold),
        threshold=threshold,
        weight=settings.weight,
        sample_rate=settings.sample_rate,
        critical=settings.critical,
        judge_model=built.judge_model,
        judge_calls=built.judge_calls,
    )
    paid_calls = max(built.judge_calls, info.paid)
    seconds = built.local_seconds + paid_calls * longest_call_seconds(request.settings.judge)
    return Bound(criterion, built.metric, seconds, built.services, built.warnings)


def _check_threshold(threshold: float | None, info: MetricInfo, key: str) -> None:
    if threshold is None:
        return
    if info.range is None:
        raise ConfigError(f"{key}: {info.name} is a plain measurement and takes no threshold. Write it as {{}}.")
    low, high = info.range
    if not low <= threshold <= high:
        raise ConfigError(f"{key}: {threshold:g} is outside the range of {info.name}, {low:g} to {high:g}.")


def _version(request: Request, built: Built, threshold: float | None) -> str:
    """Two parts, because a new threshold changes outcomes but leaves stored scores comparable."""
    settings = request.criterion
    meaning = [built.info.name, settings.expected, settings.options, built.judge_model, built.fingerprint]
    return f"{_digest(meaning)[:8]}-{_digest(threshold)[:4]}"


def _digest(value: object) -> str:
    # The round trip makes every key a string, so that keys of mixed types can be sorted.
    plain = json.loads(json.dumps(value, default=str))
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def _sources(name: str, config: Config) -> Iterator[Source]:
    if name in config.custom_metrics:
        yield _source("own")
    yield from map(_source, _CHEAPEST_FIRST)


def _source(family: str) -> Source:
    source: Source = importlib.import_module(f"harnest_otel.metrics.{family}.source").SOURCE
    return source


def _nearest(name: str, known: Iterable[MetricInfo]) -> list[str]:
    names = {fold_metric(spelling): info.name for info in known for spelling in (info.name, *info.aliases)}
    close = difflib.get_close_matches(fold_metric(name[:100]), names, n=3, cutoff=0.7)
    return list(dict.fromkeys(names[spelling] for spelling in close))

"""Finds users' metrics: `custom_metrics` in the config, and entry points. Their code never runs in this process."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from harnest_otel.config import Config, CustomMetric
from harnest_otel.config.spelling import spelt, suggestion
from harnest_otel.metrics.arguments import as_text
from harnest_otel.metrics.child.pool import ChildFailed, ChildPool, try_loading
from harnest_otel.metrics.own.code import digest
from harnest_otel.metrics.own.loading import Description, OwnFunction
from harnest_otel.metrics.protocol import Built, Request
from harnest_otel.model import Case, ConfigError, Evaluation, Golden, MetricInfo, Need

ENTRY_POINT_GROUP = "harnest_otel.metrics"
DEFAULT_TIMEOUT_SECONDS = 30.0


class _AnySpelling(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _any_spelling(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {spelt(key, cls.model_fields) or key: value for key, value in values.items() if value is not None}


class _Interval(_AnySpelling):
    min_value: float = 0.0
    max_value: float = 1.0


class _ValueInfo(_AnySpelling):
    interval: _Interval = _Interval()


class _AdkInfo(_AnySpelling):
    description: str = ""
    metric_value_info: _ValueInfo = _ValueInfo()


class _Code(_AnySpelling):
    name: str


class _Definition(_AnySpelling):
    model_config = ConfigDict(extra="allow")

    function: str | None = None
    code_config: _Code | None = None
    metric_info: _AdkInfo = _AdkInfo()
    description: str = ""
    timeout_seconds: float = Field(DEFAULT_TIMEOUT_SECONDS, gt=0, le=3600)

    @model_validator(mode="after")
    def _names_one_function(self) -> Self:
        for key in self.model_extra or ():
            raise ValueError(f"unknown key `{key}`; {suggestion(key, type(self).model_fields)}")
        if (self.function is None) == (self.code_config is None):
            raise ValueError("set either `function`, or ADK's `codeConfig`")
        interval = self.metric_info.metric_value_info.interval
        if interval.min_value >= interval.max_value:
            raise ValueError("the interval's minValue must be under its maxValue")
        return self


@dataclass(slots=True, frozen=True)
class _OwnMetric:
    children: ChildPool
    expected: str | None

    async def evaluate(self, case: Case) -> Evaluation:
        if self.expected is not None:
            case = replace(case, golden=replace(case.golden or Golden(), response=self.expected))
        return await self.children.evaluate(case)


class OwnSource:
    def catalogue(self, config: Config) -> Iterable[MetricInfo]:
        for name, (definition, base) in _definitions(config).items():
            described = None if definition.code_config else _described(definition.function or "", base)
            yield _info(name, definition, described)

    def build(self, info: MetricInfo, request: Request) -> Built:
        definition, base = _definitions(request.config)[info.name]
        criterion, key = request.criterion, f"criteria.{request.name}"
        path = definition.code_config.name if definition.code_config else definition.function or ""
        function = OwnFunction(
            path=path,
            base=base,
            adk_name=info.name if definition.code_config else None,
            key=key,
            threshold=criterion.threshold,
            options=criterion.options,
            code=request.config.own_code.get((path, base), {}),
        )
        try:
            described: Description = try_loading(function.load)
        except ChildFailed as error:
            bad_option = str(error).removeprefix(f"{ConfigError.__name__}: ")
            cannot_load = f"{key}: cannot load {function.path}: {error}"
            raise ConfigError(bad_option if bad_option.startswith(key) else cannot_load) from None
        code = request.config.own_code.setdefault((path, base), described.code)
        info = _info(info.name, definition, None if definition.code_config else described)
        expected = None if criterion.expected is None else as_text(criterion.expected)
        if expected is not None:
            info = replace(info, needs=tuple(need for need in info.needs if need is not Need.GOLDEN_RESPONSE))
        return Built(
            metric=_OwnMetric(ChildPool(replace(function, code=code).load, definition.timeout_seconds), expected),
            info=info,
            fingerprint={"function": function.path, "source": digest(code)},
        )


def _definitions(config: Config) -> dict[str, tuple[_Definition, Path | None]]:
    configured = {name: (_parsed(name, metric), metric.base) for name, metric in config.custom_metrics.items()}
    return {**installed(), **configured}


@cache
def installed() -> dict[str, tuple[_Definition, None]]:
    points = entry_points(group=ENTRY_POINT_GROUP)
    return {point.name: (_Definition(function=f"{point.module}:{point.attr}"), None) for point in points}


def _parsed(name: str, metric: CustomMetric) -> _Definition:
    try:
        return _Definition.model_validate(metric.definition)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, ["custom_metrics", name, *problem["loc"]]))
        cause = problem["msg"].removeprefix("Value error, ")
        raise ConfigError(": ".join(filter(None, [metric.origin, key, cause]))) from None


@cache
def _described(path: str, base: Path | None) -> Description | ChildFailed:
    """A function that does not load stops only the criteria that name it."""
    try:
        described: Description = try_loading(OwnFunction(path=path, base=base).describe)
    except ChildFailed as error:
        return ChildFailed(str(error))
    return described


def _info(name: str, definition: _Definition, described: Description | ChildFailed | None) -> MetricInfo:
    interval = definition.metric_info.metric_value_info.interval
    info = MetricInfo(
        name=name,
        source="own",
        description=definition.description or definition.metric_info.description,
        range=(interval.min_value, interval.max_value),
        needs=(Need.USER_TEXT,),
    )
    if described is None:
        return info
    if isinstance(described, ChildFailed):
        return replace(info, description=f"Cannot be loaded: {described}")
    declaration = described.declaration
    return replace(
        info,
        description=info.description or described.summary,
        range=declaration.range,
        needs=declaration.needs,
        scope=declaration.scope,
        category=declaration.category,
        default_threshold=declaration.threshold,
    )


SOURCE = OwnSource()

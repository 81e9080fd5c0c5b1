"""Checks a criterion's options against ADK's own models."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from google.adk.evaluation import eval_metrics
from google.adk.evaluation.eval_metrics import BaseCriterion
from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_camel

from harnest_otel.config import CriterionConfig
from harnest_otel.config.shapes import field_types
from harnest_otel.config.spelling import nearest, spelt, suggestion
from harnest_otel.model import ConfigError

# ADK ignores one metric's key on another metric, and files in use rely on that.
_ANY_METRIC_KEYS = {
    name
    for model in vars(eval_metrics).values()
    if isinstance(model, type) and issubclass(model, BaseCriterion)
    for name in model.model_fields
}


def unread_options(criterion: CriterionConfig) -> list[str]:
    """The keys of a criterion in an ADK file that no metric of ADK reads, and that are no slip for one."""
    if not criterion.from_adk_file:
        return []
    return [name for name in criterion.options if not nearest(name, _ANY_METRIC_KEYS, cutoff=0.8)]


def read_criterion(
    shape: type[BaseCriterion], options: Mapping[str, Any], threshold: float, key: str, *, open_ended: bool
) -> BaseCriterion:
    """`open_ended` is for an evaluator that declares no keys and may read any."""
    own = [name for name in shape.model_fields if name != "threshold"]
    values = {}
    for name, value in options.items():
        if field := spelt(name, own):
            values[field] = _respelt(value, shape.model_fields[field].annotation, f"{key}.{to_camel(field)}")
        elif open_ended:
            values[name] = value
        elif not spelt(name, _ANY_METRIC_KEYS - {"threshold"}):
            known = map(to_camel, [*own, *field_types(CriterionConfig).keys() - {"options"}])
            raise ConfigError(f"{key}.{to_camel(name)}: unknown key; {suggestion(name, known)}")
    try:
        criterion = shape.model_validate({**values, "threshold": threshold})
    except ValidationError as error:
        raise _described(error, shape, key) from None
    if "rubrics" in own:
        _check_rubrics(criterion, key)
    # Older releases accept 0, and then score nothing or wait for ever.
    for name in ("num_samples", "parallelism_limit"):
        if getattr(getattr(criterion, "judge_model_options", None), name, 1) < 1:
            raise ConfigError(f"{key}.judgeModelOptions.{to_camel(name)}: must be at least 1")
    return criterion


def _respelt(value: Any, annotation: Any, key: str) -> Any:
    """Inside ADK's options, keys may be spelt as freely as elsewhere in the config, and an id may be a number."""
    if annotation is str and type(value) is int:
        return str(value)
    model = next(_models_in(annotation), None)
    if model and isinstance(value, list):
        return [_respelt(item, model, f"{key}.{index}") for index, item in enumerate(value)]
    if not model or not isinstance(value, dict):
        return value
    # Further down in google-genai's options, as in a schema, keys are the user's own words.
    descends = model.__module__.startswith("google.adk.")
    respelt = {}
    for typed, item in value.items():
        name = spelt(typed, model.model_fields)
        spelling = (model.model_fields[name].alias or name) if name else typed
        if spelling in respelt:
            raise ConfigError(f"{key}.{spelling}: duplicate key")
        inner = model.model_fields[name].annotation if name and descends else Any
        respelt[spelling] = _respelt(item, inner, f"{key}.{spelling}")
    return respelt


def _check_rubrics(criterion: Any, key: str) -> None:
    seen = set()
    for index, rubric in enumerate(criterion.rubrics or ()):
        if not (rubric.rubric_content.text_property or "").strip():
            raise ConfigError(f"{key}.rubrics.{index}.rubricContent.textProperty: must not be empty")
        if rubric.rubric_id in seen or not rubric.rubric_id.strip():
            raise ConfigError(f"{key}.rubrics.{index}.rubricId: each rubric needs an id of its own")
        seen.add(rubric.rubric_id)


def _described(error: ValidationError, shape: type[BaseModel], key: str) -> ConfigError:
    # A misspelt key also makes the right one missing, and is the better thing to report.
    first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    head, *rest = first["loc"] or ("options",)
    place = ".".join(map(str, [key, to_camel(str(head)) if "_" in str(head) else head, *rest]))
    if first["type"] == "extra_forbidden":
        known = map(to_camel, _model_at(shape, first["loc"][:-1]).model_fields)
        return ConfigError(f"{place}: unknown key; {suggestion(str(first['loc'][-1]), known)}")
    if first["type"] == "enum" and spelt(str(head), ["match_type"]):
        choices = eval_metrics.ToolTrajectoryCriterion.MatchType.__members__
        return ConfigError(f"{place}: choose from {', '.join(choices)}")
    return ConfigError(f"{place}: {first['msg']}")


def _model_at(model: type[BaseModel], path: Sequence[int | str]) -> type[BaseModel]:
    for step in path:
        if name := spelt(str(step), model.model_fields):
            model = next(_models_in(model.model_fields[name].annotation), model)
    return model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    for argument in get_args(annotation):
        yield from _models_in(argument)
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation

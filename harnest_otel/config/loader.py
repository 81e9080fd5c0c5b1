"""From a file to a Config: preset, `criteria_file` and overrides are merged here."""

from pathlib import Path
from typing import Any

from harnest_otel.config.credentials import refuse_credentials
from harnest_otel.config.criteria import shape_criteria
from harnest_otel.config.document import KeyPath, Node, read_document
from harnest_otel.config.presets import PRESETS
from harnest_otel.config.schema import AgentSettings, Config, CriteriaSources, CustomMetric, Match, Override
from harnest_otel.config.shapes import add_once, entries, field_types, section, validated
from harnest_otel.config.spelling import fold_metric, nearest, spelt

# They say how to run an agent under test. Here the agent has already run.
IGNORED_KEYS = ("user_simulator_config", "live_model_config", "multi_run_config", "parallelism", "$schema")

_SETTINGS = field_types(AgentSettings) | field_types(CriteriaSources) | {"criteria": Any}
_CRITERIA_FILE = {"criteria": Any, "custom_metrics": dict[str, Any]}
_TOP_LEVEL = field_types(Config) | _SETTINGS | _CRITERIA_FILE | {"overrides": tuple[Any, ...]}
_OVERRIDE = _SETTINGS | {"match": Match}


def load_config(path: Path | None) -> Config:
    """Raises ConfigError, naming the file, the line, the key and the cause."""
    if path is None:
        return Config()
    top = _read(Path(path), _TOP_LEVEL)
    listed = top.value.pop("overrides", top.holding(None)).value or []
    custom = _custom_metrics(top)
    _gather_criteria(top, (), {}, custom)
    config = validated(Config, top)
    inherited = top.holding({key: node for key, node in top.value.items() if key in AgentSettings.model_fields})
    overrides = tuple(_override(node, ("overrides", index), inherited, custom) for index, node in enumerate(listed))
    return config.model_copy(update={"overrides": overrides, "custom_metrics": custom})


def _read(path: Path, types: dict[str, Any]) -> Node:
    document = read_document(path)
    refuse_credentials(document)
    if isinstance(document.value, dict) and spelt("metric_id", document.value):
        document = document.holding([document])
    if isinstance(document.value, list):
        document = document.holding({"criteria": document})
    return section(document, types, (), IGNORED_KEYS)


def _custom_metrics(document: Node) -> dict[str, CustomMetric]:
    metrics = {}
    for name, node in document.value.pop("custom_metrics", document.holding({})).value.items():
        fields = {"function": node} if isinstance(node.value, str) else entries(node, ("custom_metrics", name))
        definition = node.holding(fields).plain()
        metrics[name] = CustomMetric(definition=definition, base=node.file.absolute().parent, origin=node.origin)
    return metrics


def _gather_criteria(
    settings: Node, keys: KeyPath, inherited: dict[str, Node], custom: dict[str, CustomMetric]
) -> None:
    """Makes `settings.criteria` whole: what it inherits, then its presets, its criteria file and its own entries."""
    nothing = settings.holding(None)
    layers = [
        preset.holding({name: preset.holding(threshold) for name, threshold in PRESETS[preset.value].items()})
        for preset in settings.value.pop("preset", nothing).value or ()
        if preset.value
    ]
    if path := settings.value.pop("criteria_file", nothing).value:
        document = _read(path, _CRITERIA_FILE)
        for name, metric in _custom_metrics(document).items():
            custom.setdefault(name, metric)
        layers.append(document.value.get("criteria", nothing))
    layers.append(settings.value.get("criteria", nothing))

    criteria = dict(inherited)
    for layer in layers:
        stated: dict[str, Node] = {}
        for typed, criterion in shape_criteria(layer, (*keys, "criteria"), custom).items():
            name = _first_spelling(typed, criteria, custom)
            add_once(stated, name, criterion, (*keys, "criteria"))
            if criterion.value is not None:
                criteria[name] = _merged(criteria.get(name), criterion)
            elif criteria.pop(name, None) is None:
                meant = nearest(name, criteria, cutoff=0.8)
                cure = f"did you mean `{meant}`?" if meant else "to use it, give it a threshold or `true`"
                cause = f"an empty or false value removes a criterion, but none has this name; {cure}"
                raise criterion.error((*keys, "criteria", name), cause)
    settings.value["criteria"] = settings.holding(criteria)


def _first_spelling(typed: str, criteria: dict[str, Node], custom: dict[str, CustomMetric]) -> str:
    """The name under which a criterion is already known. Two custom metrics stay two, however alike their names."""
    if typed in criteria:
        return typed
    alike = (name for name in criteria if fold_metric(name) == fold_metric(typed))
    return next((name for name in alike if not (name in custom and typed in custom)), typed)


def _override(node: Node, keys: KeyPath, inherited: Node, custom: dict[str, CustomMetric]) -> Override:
    own = section(node, _OVERRIDE, keys)
    if "match" not in own.value:
        raise node.error((*keys, "match"), "this key is required")
    match = validated(Match, own.value.pop("match"), (*keys, "match"))
    _gather_criteria(own, keys, inherited.value["criteria"].value, custom)
    criteria = own.value.pop("criteria")
    whole = _merged(inherited, own)
    budget = own.plain().get("judge", {}).get("budget", {})
    return Override(
        match=match,
        settings=validated(AgentSettings, whole.holding(whole.value | {"criteria": criteria}), keys),
        own_budget=any(limit is not None for limit in budget.values()),
    )


def _merged(under: Node | None, over: Node, *, any_spelling: bool = False) -> Node:
    """Mappings merge key by key. Lists, single values and an `expected` value replace."""
    if under is None or not isinstance(under.value, dict) or not isinstance(over.value, dict):
        return over
    merged = dict(under.value)
    for typed, node in over.value.items():
        key = (spelt(typed, merged) if any_spelling else None) or typed
        below = None if key == "expected" else merged.get(key)
        merged[key] = _merged(below, node, any_spelling=any_spelling or key == "judge_model_options")
    return over.holding(merged)

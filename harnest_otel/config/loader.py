"""Turns a file or a mapping into a Config. The preset, `criteria_file` and the overrides are merged here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from harnest_otel.config.credentials import refuse_credentials
from harnest_otel.config.criteria import shape_criteria
from harnest_otel.config.document import ConfigNode, KeyPath, document_of, is_json, parse_document, read_text
from harnest_otel.config.presets import PRESETS
from harnest_otel.config.schema import AgentSettings, Config, CriteriaSources, CustomMetric, Match, Override
from harnest_otel.config.shapes import add_once, entries, field_types, section, validated
from harnest_otel.config.spelling import fold_metric, is_note, nearest, spelt

# These say how to run an agent under test. Here the agent has already run.
IGNORED_KEYS = ("user_simulator_config", "live_model_config", "multi_run_config", "parallelism", "$schema")

_SETTINGS = field_types(AgentSettings) | field_types(CriteriaSources) | {"criteria": Any}
_CRITERIA_FILE = {"criteria": Any, "custom_metrics": dict[str, Any]}
_TOP_LEVEL = field_types(Config) | _SETTINGS | _CRITERIA_FILE | {"overrides": tuple[Any, ...]}
_OVERRIDE = _SETTINGS | {"match": Match}

ConfigSource = str | PathLike[str] | Mapping[str, Any] | None
_Definitions = dict[str, CustomMetric]


@dataclass(slots=True)
class LoadedConfig:
    config: Config = field(default_factory=Config)
    texts: dict[Path, str] = field(default_factory=dict)
    """The text of the config file and of its criteria files."""
    adk_files: set[Path] = field(default_factory=set)
    """Those that have the name or the form of a `test_config.json`."""
    ignored: list[str] = field(default_factory=list)
    """Each key that was left out and is not plainly a note, with its file and line."""


def load_config(source: ConfigSource) -> Config:
    """Raises ConfigError, naming the file, the line, the key and the cause."""
    return read_config(source).config


def read_config(source: ConfigSource) -> LoadedConfig:
    """Does the same as `load_config`, and also tells what was read and what was left out."""
    loaded = LoadedConfig()
    if source is None:
        return loaded
    document = document_of(source) if isinstance(source, Mapping) else _read(Path(source), loaded)
    top = _shaped(document, _TOP_LEVEL, loaded)
    listed = top.value.pop("overrides", top.holding(None)).value or []
    own = _custom_metrics(top)
    shared = _gather_criteria(top, (), loaded, inherited={}, shared=own) | own
    config = validated(Config, top)
    inherited = top.holding({key: node for key, node in top.value.items() if key in AgentSettings.model_fields})
    overrides = (_override(node, ("overrides", index), inherited, shared, loaded) for index, node in enumerate(listed))
    loaded.config = config.model_copy(update={"overrides": tuple(overrides), "custom_metrics": shared})
    return loaded


def _read(path: Path, loaded: LoadedConfig) -> ConfigNode:
    text = loaded.texts[path] = read_text(path)
    document = parse_document(text, path)
    keys = document.value if isinstance(document.value, dict) else ()
    known = {spelt(key, _TOP_LEVEL) for key in keys} - {None}
    if is_json(text, path) and (path.name == "test_config.json" or (known and known <= _CRITERIA_FILE.keys())):
        loaded.adk_files.add(path)
    return document


def _shaped(document: ConfigNode, types: dict[str, Any], loaded: LoadedConfig) -> ConfigNode:
    refuse_credentials(document)
    if isinstance(document.value, dict) and spelt("metric_id", document.value):
        document = document.holding([document])
    if isinstance(document.value, list):
        document = document.holding({"criteria": document})
    kept = {}
    for key, node in entries(document, ()).items():
        foreign = document.file in loaded.adk_files and not _is_meant_for_us(key, types)
        if is_note(key):
            continue
        if foreign or spelt(key, IGNORED_KEYS):
            loaded.ignored.append(f"{node.origin}: {key}")
        else:
            kept[key] = node
    return section(document.holding(kept), types, ())


def _is_meant_for_us(key: str, types: dict[str, Any]) -> bool:
    """ADK ignores every key that it does not know. We still catch a slip, and a setting that is in the wrong file."""
    settings = types.keys() | _TOP_LEVEL.keys() - {"owner"}
    return bool(nearest(key, _CRITERIA_FILE, cutoff=0.8) or nearest(key, settings, cutoff=0.85))


def _custom_metrics(document: ConfigNode) -> _Definitions:
    metrics = {}
    for name, node in document.value.pop("custom_metrics", document.holding({})).value.items():
        fields = {"function": node} if isinstance(node.value, str) else entries(node, ("custom_metrics", name))
        definition = node.holding(fields).plain()
        metrics[name] = CustomMetric(definition=definition, base=node.file.absolute().parent, origin=node.origin)
    return metrics


def _gather_criteria(
    settings: ConfigNode, keys: KeyPath, loaded: LoadedConfig, *, inherited: dict[str, ConfigNode], shared: _Definitions
) -> _Definitions:
    """Merges into `settings.criteria` what it inherits, its presets and its criteria file.

    Returns the custom metrics of that file. They serve these settings alone, and there they hide the `shared` ones.
    """
    nothing = settings.holding(None)
    layers: list[tuple[ConfigNode, _Definitions]] = [
        (_written_at(preset, PRESETS[preset.value]), {})
        for preset in settings.value.pop("preset", nothing).value or ()
        if preset.value
    ]
    in_file: _Definitions = {}
    if path := settings.value.pop("criteria_file", nothing).value:
        document = _shaped(_read(path, loaded), _CRITERIA_FILE, loaded)
        in_file = _custom_metrics(document)
        layers.append((document.value.get("criteria", nothing), in_file))
    layers.append((settings.value.get("criteria", nothing), in_file if keys else in_file | shared))

    criteria = dict(inherited)
    for layer, own in layers:
        stated: dict[str, ConfigNode] = {}
        for typed, criterion in shape_criteria(layer, (*keys, "criteria"), shared | in_file).items():
            name = _first_spelling(typed, criteria, shared | in_file)
            add_once(stated, name, criterion, (*keys, "criteria"))
            if criterion.value is not None:
                visible = own if name in criteria else shared | own
                criterion.value["custom_metrics"] = layer.holding({k: layer.holding(v) for k, v in visible.items()})
                if layer.file in loaded.adk_files:
                    criterion.value["from_adk_file"] = layer.holding(True)
                criteria[name] = _merged(criteria.get(name), criterion)
            elif criteria.pop(name, None) is None:
                meant = nearest(name, criteria, cutoff=0.8)
                advice = f"did you mean `{meant}`?" if meant else "to use it, give it a threshold or `true`"
                cause = f"an empty or false value removes a criterion, but none has this name; {advice}"
                raise criterion.error((*keys, "criteria", name), cause)
    settings.value["criteria"] = settings.holding(criteria)
    return in_file


def _written_at(place: ConfigNode, value: Any) -> ConfigNode:
    if isinstance(value, dict):
        return place.holding({key: _written_at(place, item) for key, item in value.items()})
    return place.holding(value)


def _first_spelling(typed: str, criteria: dict[str, ConfigNode], custom: _Definitions) -> str:
    """The name under which a criterion is already known. Two custom metrics stay two, however alike their names."""
    if typed in criteria:
        return typed
    alike = (name for name in criteria if fold_metric(name) == fold_metric(typed))
    return next((name for name in alike if not (name in custom and typed in custom)), typed)


def _override(
    node: ConfigNode, keys: KeyPath, inherited: ConfigNode, shared: _Definitions, loaded: LoadedConfig
) -> Override:
    own = section(node, _OVERRIDE, keys)
    if "match" not in own.value:
        raise node.error((*keys, "match"), "this key is required")
    match = validated(Match, own.value.pop("match"), (*keys, "match"))
    _gather_criteria(own, keys, loaded, inherited=inherited.value["criteria"].value, shared=shared)
    criteria = own.value.pop("criteria")
    whole = _merged(inherited, own)
    budget = own.plain().get("judge", {}).get("budget", {})
    return Override(
        match=match,
        settings=validated(AgentSettings, whole.holding(whole.value | {"criteria": criteria}), keys),
        own_budget=any(limit is not None for limit in budget.values()),
    )


def _merged(under: ConfigNode | None, over: ConfigNode, *, any_spelling: bool = False) -> ConfigNode:
    """Mappings merge key by key. Lists, single values and an `expected` value replace."""
    if under is None or not isinstance(under.value, dict) or not isinstance(over.value, dict):
        return over
    merged = dict(under.value)
    for typed, node in over.value.items():
        key = (spelt(typed, merged) if any_spelling else None) or typed
        below = None if key == "expected" else merged.get(key)
        merged[key] = _merged(below, node, any_spelling=any_spelling or key == "judge_model_options")
    return over.holding(merged)

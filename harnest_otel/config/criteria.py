"""Brings the forms in which criteria are written to one."""

from collections.abc import Collection

from harnest_otel.config.document import ConfigNode, KeyPath
from harnest_otel.config.schema import CriterionConfig
from harnest_otel.config.shapes import add_once, entries, field_types, shape
from harnest_otel.config.spelling import is_note, nearest, snake, spelt
from harnest_otel.model import RESERVED_NAMES

MAX_NAME_LENGTH = 100

_TYPES = field_types(CriterionConfig)
# Any other key also becomes an option. These are listed so that `JUDGEMODELOPTIONS` finds its word breaks.
ADK_KEYS = (
    "judge_model_options",
    "include_intermediate_responses_in_final",
    "evaluate_intermediate_nl_responses",
    "rubrics",
    "match_type",
    "ignore_args",
    "args_matcher",
    "stop_signal",
)


def shape_criteria(node: ConfigNode, keys: KeyPath, custom: Collection[str]) -> dict[str, ConfigNode]:
    """Returns each criterion as a mapping of our keys, or as null where it is to be removed."""
    named = _from_list(node, keys) if isinstance(node.value, list) else entries(node, keys)
    criteria: dict[str, ConfigNode] = {}
    for typed, criterion in named.items():
        name = typed.strip()
        if name.lower() in RESERVED_NAMES:
            raise criterion.error((*keys, name), f"this name is reserved, like all of {', '.join(RESERVED_NAMES)}")
        if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise criterion.error(keys, f"a criterion's name takes 1 to {MAX_NAME_LENGTH} printable characters")
        add_once(criteria, name, _criterion(criterion, (*keys, name), custom), keys)
    return criteria


def _from_list(node: ConfigNode, keys: KeyPath) -> dict[str, ConfigNode]:
    named: dict[str, ConfigNode] = {}
    for index, item in enumerate(node.value):
        if isinstance(item.value, str):
            add_once(named, item.value, item.holding({}), keys)
            continue
        fields: dict[str, ConfigNode] = {}
        for typed, child in entries(item, (*keys, index)).items():
            key = spelt(typed, ("metric_id", "metric", "name")) or typed
            add_once(fields, "metric" if key == "metric_id" else key, child, (*keys, index))
        name = fields.pop("name", None) or fields.pop("metric", None)
        if name is None:
            raise item.error((*keys, index), "a criterion in a list needs a `metric_id`")
        add_once(named, name.text, item.holding(fields), keys)
    return named


def _criterion(node: ConfigNode, keys: KeyPath, custom: Collection[str]) -> ConfigNode:
    switch = node.text.strip().lower()
    if node.value is None or switch in ("false", "off", "no"):
        return node.holding(None)
    if isinstance(node.value, list):
        raise node.error(keys, "expected a threshold, or keys and values")
    if isinstance(node.value, dict):
        fields = _fields(node.value, keys, custom)
    else:
        fields = {} if switch in ("true", "on", "yes") else {"threshold": shape(node, float, keys)}
    return node.holding(fields | {"origin": node.holding(node.origin)})


def _fields(typed: dict[str, ConfigNode], keys: KeyPath, custom: Collection[str]) -> dict[str, ConfigNode]:
    fields: dict[str, ConfigNode] = {}
    others: dict[str, ConfigNode] = {}
    for key, child in typed.items():
        if name := spelt(key, _TYPES):
            add_once(fields, name, shape(child, _TYPES[name], (*keys, name)), keys)
        elif not key.startswith("_"):
            others[key] = child
    is_custom = (fields["metric"].text if "metric" in fields else keys[-1]) in custom
    for key in ("rule", "attribute") if is_custom else ():
        if key in fields:
            others[key] = fields.pop(key)
    # A note is no option, so that rewording it leaves the version alone. A custom metric may read any key.
    others = {key: child for key, child in others.items() if is_custom or not is_note(key)}
    for key, child in others.items():
        # ADK lets a custom metric's criterion hold any key.
        if not (is_custom and "threshold" in fields) and (meant := nearest(key, _TYPES, cutoff=0.8)):
            cause = f"unknown key; did you mean `{meant}`? If it is the metric's own setting, put it under `options`"
            raise child.error((*keys, key), cause)

    options: dict[str, ConfigNode] = {}
    for key, child in [*others.items(), *(fields["options"].value.items() if "options" in fields else ())]:
        add_once(options, spelt(key, ADK_KEYS) or (key if is_custom else snake(key)), child, keys)
    if options:
        fields["options"] = next(iter(options.values())).holding(options)
    expected = fields.get("expected")
    if expected and isinstance(expected.value, float) and str(expected.value) != expected.text:
        fields["expected"] = expected.holding(expected.text)  # Version 1.10 is not 1.1.
    return fields

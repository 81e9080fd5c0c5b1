"""Writes criteria as a file that loads again, in the form that ADK also reads wherever that is possible."""

import json
import re
from collections.abc import Mapping
from typing import Any

import yaml
from pydantic.alias_generators import to_camel

from harnest_otel.config.criteria import ADK_KEYS
from harnest_otel.config.document import NUMBER
from harnest_otel.config.schema import CriterionConfig, CustomMetric
from harnest_otel.config.spelling import fold_metric, spelt
from harnest_otel.config.trajectory import TRAJECTORY, default_match_type


def criteria_text(
    criteria: Mapping[str, CriterionConfig], custom: Mapping[str, CustomMetric], *, as_json: bool = False
) -> str:
    used = {name: criterion.metric or name for name, criterion in criteria.items()}
    definitions = {
        metric: found.definition
        for name, metric in used.items()
        if (found := criteria[name].custom_metrics.get(metric) or custom.get(metric))
    }
    kept = {name: _with_the_same_meaning(name, criterion, as_json) for name, criterion in criteria.items()}
    document = {"criteria": {name: _written(kept[name], metric in definitions) for name, metric in used.items()}}
    if definitions:
        document["custom_metrics"] = definitions
    if as_json:
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _with_the_same_meaning(name: str, criterion: CriterionConfig, as_json: bool) -> CriterionConfig:
    """The JSON is an ADK file and the YAML is not, so the default `matchType` may differ from the one in force."""
    before, after = (default_match_type(criterion, in_adk_file=form) for form in (criterion.from_adk_file, as_json))
    if fold_metric(name) != fold_metric(TRAJECTORY) or before == after:
        return criterion
    return criterion.model_copy(update={"options": {"match_type": before} | criterion.options})


def _written(criterion: CriterionConfig, is_custom: bool) -> Any:
    keys = criterion.model_dump(mode="json", exclude_defaults=True)
    options = keys.pop("options", {})
    if is_custom and "threshold" in keys and not any(spelt(name, CriterionConfig.model_fields) for name in options):
        return keys | options if options or len(keys) > 1 else keys["threshold"]
    keys |= {to_camel(name): options.pop(name) for name in ADK_KEYS if name in options}
    if options:
        keys["options"] = options
    return keys["threshold"] if list(keys) == ["threshold"] else keys


class _Dumper(yaml.SafeDumper):
    """Quotes text such as `1e3`, which PyYAML takes for text and the loader for a number."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"{NUMBER.pattern}$"), list("+-.0123456789"))

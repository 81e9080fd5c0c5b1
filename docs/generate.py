"""Writes the reference parts of configuration.md, metrics.md and series.md. Run: python docs/generate.py"""

import json
import tomllib
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from prometheus_client.metrics import Counter, MetricWrapperBase
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from harnest_otel.config import Config, CustomMetric, Match, Override
from harnest_otel.config.presets import PRESETS
from harnest_otel.config.schema import CriteriaSources
from harnest_otel.config.shapes import without_none
from harnest_otel.export.health import ProcessHealth
from harnest_otel.export.series import LEVELS, TOTALS, Level, Total
from harnest_otel.metrics.catalogue import catalogue
from harnest_otel.metrics.harness.entries import entries
from harnest_otel.model import Category, MetricInfo

MARK = "<!-- The rest of this page is written by `python docs/generate.py`. -->\n"

_TYPES = {str: "text", int: "integer", float: "number", bool: "true or false", Path: "path", Any: "any"}
_SOURCES = {
    "rules": "Rules in plain words",
    "adk": "Google ADK",
    "harness": "Harness",
    "screen": "Screens",
    "external": "Outside scores",
}
_SUMMARIES = tomllib.loads(Path(__file__).with_name("metric_summaries.toml").read_text("utf-8"))
_ON_EVERY_PAID_METRIC = ("judge_model_options", "embedding_model")


def pages() -> dict[Path, str]:
    folder = Path(__file__).parent / "reference"
    parts = {
        folder / "configuration.md": _configuration(),
        folder / "metrics.md": _metrics(),
        folder / "series.md": _series(),
    }
    return {path: f"{path.read_text('utf-8').partition(MARK)[0]}{MARK}\n{part}\n" for path, part in parts.items()}


def _table(title: str, headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    headings = list(headings)
    lines = [headings, ["---"] * len(headings), *rows]
    return f"{title}\n\n" + "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in line)} |" for line in lines)


def _configuration() -> str:
    headings = ("Key", "Type", "Default", "Meaning")
    return "\n\n".join(
        [
            _table("## Every key", headings, [*_keys(CriteriaSources), *_keys(Config)]),
            _table("## The keys of a match", headings, _keys(Match)),
        ]
    )


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, ...]]:
    for name, field in model.model_fields.items():
        if field.exclude:
            continue
        inner, step = without_none(field.annotation), "."
        if get_origin(inner) in (dict, tuple):
            inner, step = (get_args(inner)[1], ".NAME.") if get_origin(inner) is dict else (get_args(inner)[0], "[].")
        is_section = isinstance(inner, type) and issubclass(inner, BaseModel)
        opens = is_section and inner not in (Match, Override, CustomMetric)
        if field.description or not opens:
            yield f"`{prefix}{name}`", _type(field.annotation), _default(field), field.description or ""
        if opens:
            yield from _keys(inner, prefix + name + step)


def _type(annotation: Any) -> str:
    annotation = without_none(annotation)
    if get_origin(annotation) is Literal or annotation is Category:
        return ", ".join(f"`{choice}`" for choice in get_args(annotation) or annotation)
    if get_origin(annotation) is tuple:
        item = _type(get_args(annotation)[0])
        return "list" if item == "mapping" else f"one or a list: {item}"
    return "[match](#the-keys-of-a-match)" if annotation is Match else _TYPES.get(annotation, "mapping")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default in (None, "", (), {}) else f"`{json.dumps(field.default)}`".replace('"', "")


def _metrics() -> str:
    presets = [
        (f"`{name}`", ", ".join(f"`{metric}` {_preset_value(value)}" for metric, value in criteria.items()))
        for name, criteria in PRESETS.items()
    ]
    tables = [_table("## Presets", ("Preset", "Criteria and thresholds"), presets)]
    infos = sorted((info for info in catalogue(Config()) if info.source in _SOURCES), key=lambda info: info.source)
    headings = ("Metric", "What it measures", "Range", "Default threshold", "Runs on", "Needs")
    for source, group in groupby(infos, lambda info: info.source):
        tables.append(
            _table(f"## {_SOURCES[source]}", headings, (_row(info) for info in group if not info.offline_reason))
        )
    offline = [(f"`{info.name}`", info.offline_reason.capitalize() + ".") for info in infos if info.offline_reason]
    return "\n\n".join([*tables, _table("## Offline only", ("Metric", "Why it cannot score a trace"), offline)])


def _preset_value(value: Any) -> str:
    return f"{value['threshold']:g} (critical)" if isinstance(value, dict) else f"{value:g}"


def _row(info: MetricInfo) -> tuple[str, ...]:
    ours = info.source in ("screen", "rules", "external") or info.name == "politeness"
    summary = info.description.split(". ")[0].removesuffix(".") + "." if ours else _SUMMARIES[info.name]
    options = entries()[info.name].options() if info.source == "harness" else {}
    names = [
        f"**`{name}`**" if option.default is option.empty else f"`{name}`"
        for name, option in options.items()
        if name not in _ON_EVERY_PAID_METRIC
    ]
    return (
        f"`{info.name}`",
        summary + (f" Options: {', '.join(names)}." if names else ""),
        f"{info.range[0]:g} to {info.range[1]:g}" if info.range else "a count or duration",
        "" if info.default_threshold is None else f"{info.default_threshold:g}",
        f"{info.backend}, per conversation" if info.scope == "conversation" else info.backend,
        ", ".join(info.needs),
    )


def _series() -> str:
    def row(name: str, kind: str, labels: Iterable[str], meaning: str) -> tuple[str, ...]:
        return f"`{name}`", kind, ", ".join(f"`{label}`" for label in labels), meaning

    def kind_of(each: Total | Level) -> str:
        return "gauge" if isinstance(each, Level) else "histogram" if each.value == "histogram" else "counter"

    def stored(of_agent: bool) -> list[tuple[str, ...]]:
        chosen = [each for each in (*TOTALS, *LEVELS) if each.of_agent is of_agent]
        return [row(each.name, kind_of(each), each.labels, each.meaning) for each in chosen]

    own = [
        row(each._name + "_total" * isinstance(each, Counter), each._type, each._labelnames, each._documentation)
        for each in ProcessHealth(()).registry._collector_to_names
        if isinstance(each, MetricWrapperBase)
    ]
    headings = ("Series", "Type", "Labels", "Meaning")
    return "\n\n".join(
        [
            _table(
                "## For each agent\n\nThese also have `service_name`, `environment` and `agent`.",
                headings,
                stored(True),
            ),
            _table("## For the evaluator as a whole", headings, stored(False)),
            _table("## For each replica\n\nThese start again when its process does.", headings, own),
        ]
    )


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")

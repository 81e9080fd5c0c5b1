"""Golden values as each metric can use them. Harness would score an unusable one as the agent's failure."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

import yaml

from harnest_otel.metrics.arguments import as_text
from harnest_otel.metrics.goldens import expected_tool_calls
from harnest_otel.metrics.harness.kinds import Kind
from harnest_otel.model import ConfigError, Need, ToolCall


@dataclass(slots=True, frozen=True)
class Fixed:
    """A criterion's `expected`, which takes the place of any golden."""

    responses: tuple[str, ...] = ()
    """Several are keywords or patterns, and the score is the share of them that the answer has."""
    tool_calls: list[ToolCall] | None = None


def fixed_value(expected: Any, kind: Kind, key: str) -> Fixed:
    if expected is None:
        return Fixed()
    try:
        if Need.GOLDEN_TOOL_CALLS in kind.needs:
            return Fixed(tool_calls=expected_tool_calls(expected))
        if Need.GOLDEN_RESPONSE not in kind.needs and not kind.takes_golden:
            raise ValueError("this metric compares with no expected value")
        several = isinstance(expected, list) and kind.golden_is in ("keywords", "patterns")
        responses = tuple(as_text(value) for value in (expected if several else [expected]))
        if expected == [] or not all(map(str.strip, responses)):
            raise ValueError("it is empty")
        if flaw := next(filter(None, (flaw_in(response, kind) for response in responses)), None):
            raise ValueError(f"it is {flaw}")
    except ValueError as error:
        raise ConfigError(f"{key}.expected: {error}") from None
    return Fixed(responses)


def flaw_in(golden: str, kind: Kind) -> str | None:
    """Why the metric cannot compare an answer with this golden."""
    try:
        if kind.golden_is == "patterns":
            re.compile(golden)
        elif kind.golden_is == "number" and not math.isfinite(float(golden)):
            return "not a finite number"
        elif kind.golden_is == "structure" and not isinstance(_structure(golden), dict | list):
            return "not a JSON or YAML object or list"
    except re.error as error:
        return f"not a valid regular expression ({error.msg})"
    except (ValueError, yaml.YAMLError):
        return "not a number" if kind.golden_is == "number" else "not valid JSON or YAML"
    return None


def _structure(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return yaml.safe_load(text)

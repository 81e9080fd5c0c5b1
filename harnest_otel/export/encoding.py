"""What the spans and events that we send have in common."""

from collections.abc import Mapping
from hashlib import sha256
from importlib.metadata import version

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from harnest_otel.model import OWN_RESOURCE_KEY, Invocation, Origin, Result

Value = str | bool | int | float
Values = Mapping[str, Value | None]

MAX_TEXT_BYTES = 2048
"""Tempo cuts longer attributes, and may do so in the middle of a character."""
SAMPLED = 0x01

_NAME = "harnest-otel"
_INT64 = 2**63 - 1


def key_values(values: Values) -> list[KeyValue]:
    """Leaves out what is None."""
    return [KeyValue(key=key, value=_any_value(value)) for key, value in values.items() if value is not None]


def _any_value(value: Value) -> AnyValue:
    if isinstance(value, str):
        return AnyValue(string_value=bounded(value))
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    return AnyValue(int_value=min(value, _INT64)) if isinstance(value, int) else AnyValue(double_value=value)


def bounded(text: str) -> str:
    data = text.encode()
    if len(data) <= MAX_TEXT_BYTES:
        return text
    return data[: MAX_TEXT_BYTES - len("…".encode())].decode(errors="ignore") + "…"


SCOPE = InstrumentationScope(name=_NAME, version=version(_NAME))
RESOURCE = Resource(attributes=key_values({"service.name": _NAME, OWN_RESOURCE_KEY: True}))


def subject(invocation: Invocation) -> Values:
    """Whose invocation it is. Our resource is our own, so that the agent's span counts and rates stay as they were."""
    return {
        "harnest.service_name": invocation.service,
        "harnest.environment": invocation.environment,
        "harnest.agent_name": invocation.agent,
    }


def derived_id(invocation: Invocation, *results: Result) -> bytes:
    """The same whenever it is sent again, so that a backend can drop the repeat."""
    # An outside score can be replaced, and its replacement is no repeat.
    names = sorted(
        (each.metric, each.version + (f" {each.score}" if each.origin is Origin.EXTERNAL else "")) for each in results
    )
    return sha256(ascii((invocation.trace_id, invocation.span_id, names)).encode()).digest()


def score_of(result: Result) -> float | None:
    """Always a double: a backend's query does not match an attribute whose type varies."""
    return None if result.score is None else float(result.score)

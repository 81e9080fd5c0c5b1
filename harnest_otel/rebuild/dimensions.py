"""Finds the attributes that the config names: on an invocation's spans, on those above it, or on its resource."""

from collections.abc import Iterable, Sequence
from typing import Any

from harnest_otel.model import Attributes, Invocation, Span
from harnest_otel.model.dimensions import NamedAttributes
from harnest_otel.model.names import tidy

_SpanKey = tuple[str, str | None]


class AttributeFinder:
    """Looks in the spans of one rebuild. An invocation's own spans come first, and then its nearest ancestors."""

    def __init__(self, spans: Iterable[Span], named: NamedAttributes) -> None:
        self._named = named
        self._spans: dict[_SpanKey, Span] = {(span.trace_id, span.span_id): span for span in spans}
        self._inherited: dict[_SpanKey, dict[str, str]] = {}

    def describe(self, invocation: Invocation, own: Sequence[Span]) -> None:
        """Sets its dimensions and attributes. `own` are its spans, with parents before their children."""
        found = self._values(own[0].resource) | self._inherited_by(own[0])
        for span in reversed(own):
            found |= self._values(span.attributes)
        invocation.attributes = found | invocation.attributes
        invocation.configured_dimensions = {name: found[name] for name in self._named.dimensions if name in found}

    def _inherited_by(self, span: Span) -> dict[str, str]:
        """Each ancestor is read once, however many invocations are below it."""
        path: list[Span] = []
        key = span.trace_id, span.parent_id
        while key not in self._inherited and (parent := self._spans.get(key)):
            self._inherited[key] = {}  # This also ends a cycle of parents.
            path.append(parent)
            key = parent.trace_id, parent.parent_id
        found = self._inherited.get(key, {})
        for ancestor in reversed(path):
            found = self._inherited[ancestor.trace_id, ancestor.span_id] = found | self._values(ancestor.attributes)
        return found

    def _values(self, attributes: Attributes) -> dict[str, str]:
        return {key: tidy(text) for key in self._named.keys if (text := _as_text(attributes.get(key)))}


def _as_text(value: Any) -> str:
    """A captured HTTP header is a list, which nearly always has one item."""
    if isinstance(value, list | tuple):
        return ",".join(filter(None, map(_as_text, value)))
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else ""

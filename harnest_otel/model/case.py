"""What a metric is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harnest_otel.model.invocation import Invocation, ToolCall


@dataclass(slots=True, kw_only=True)
class Golden:
    """What was expected of one turn. `None` is "not stated"; an empty `tool_calls` is "no tool"."""

    response: str | None = None
    tool_calls: list[ToolCall] | None = None
    case_id: str | None = None
    case_names: tuple[str, ...] = field(default=(), compare=False)
    """Each eval case that matched, as `SET_ID/CASE_ID`. If they expect different things, `case_id` is None."""
    scenario: dict[str, Any] | None = None
    """The eval case's ADK `conversationScenario`."""
    rubrics: list[dict[str, Any]] = field(default_factory=list)
    """The ADK rubrics of the eval case and of its turn."""


@dataclass(slots=True)
class Case:
    """An invocation to score. A metric of conversation scope is given the last turn, with the others in `earlier`."""

    invocation: Invocation
    golden: Golden | None = None
    earlier: Sequence["Case"] = ()

    @property
    def turns(self) -> list["Case"]:
        return [*self.earlier, self]

"""Tells spans that came late from the part of their invocation that is already in the totals."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from harnest_otel.model import Invocation, LogRecord, ModelCall, Span, ToolCall
from harnest_otel.rebuild import Rebuilt, RebuiltRun

Rebuild = Callable[[Iterable[Span], Iterable[LogRecord]], Rebuilt]


@dataclass(slots=True)
class Counted:
    span_ids: set[str]
    read_as: list[RebuiltRun]
    """What those spans make without the late ones."""

    def is_inside(self, whole: RebuiltRun) -> bool:
        """Whether it was whole runs that looked like turns, and the agent that made them has only now ended."""
        if whole.invocation.span_id in self.span_ids or not self.read_as:
            return False
        # A late span that only wraps the last run says nothing new.
        differs = _gist(whole.invocation) != _gist(self.read_as[-1].invocation)
        return differs and all(part.invocation.complete and not part.lone for part in self.read_as)

    def other_calls(self, whole: Invocation) -> tuple[list[ModelCall], list[ToolCall]]:
        model_calls = [
            call for call in whole.model_calls if self.span_ids.isdisjoint((call.span_id, *call.duplicate_span_ids))
        ]
        # A call can be counted from the model's request for it, before it has a span of its own.
        asked = Counter(call.name for part in self.read_as for call in part.invocation.tool_calls if not call.span_id)
        tool_calls = []
        for call in whole.tool_calls:
            if call.span_id not in self.span_ids:
                asked[call.name] -= 1
                if asked[call.name] < 0:
                    tool_calls.append(call)
        return model_calls, tool_calls


def counted_parts(
    drafts: Sequence[RebuiltRun],
    counted: Mapping[str, set[str]],
    spans: Sequence[Span],
    logs: Sequence[LogRecord],
    rebuild: Rebuild,
) -> Sequence[tuple[RebuiltRun, Counted | None]]:
    """The drafts that have spans still to count. `counted` has span ids by trace id."""
    if not any(counted.values()):
        return [(draft, None) for draft in drafts]
    found: list[tuple[RebuiltRun, Counted | None]] = []
    part_of: dict[tuple[str, str], Counted] = {}
    fresh: set[tuple[str, str]] = set()
    for draft in drafts:
        keys = {(span.trace_id, span.span_id) for span in draft.spans}
        before = {key for key in keys if key[1] in counted[key[0]]}
        if before != keys:
            part = Counted({span_id for _, span_id in before}, [])
            found.append((draft, part if before else None))
            part_of |= dict.fromkeys(before, part)
            fresh |= keys - before
    if part_of:
        on_time = (span for span in spans if (span.trace_id, span.span_id) not in fresh)
        for earlier in rebuild(on_time, logs).runs:
            if owner := part_of.get((earlier.invocation.trace_id, earlier.invocation.span_id)):
                owner.read_as.append(earlier)
    return found


def _gist(invocation: Invocation) -> tuple[str | None, str | None, bool, int]:
    return invocation.user_text, invocation.final_response, invocation.failed, len(invocation.model_calls)

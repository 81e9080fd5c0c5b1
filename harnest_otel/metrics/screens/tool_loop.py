"""The same tool call, again and again."""

import json
from collections import Counter

from harnest_otel.metrics.screens.screen import Screen, shortened
from harnest_otel.model import Backend, Category, Invocation, MetricInfo, Need, Score, Verdict

_ALLOWED = 2
"""One retry, or a read before and after a write, is no loop."""
_canonical = json.JSONEncoder(sort_keys=True, default=repr).encode


def _score(invocation: Invocation) -> Score:
    if len(invocation.tool_calls) <= _ALLOWED:
        return Score(1.0)
    calls = Counter((call.name, call.agent, _canonical(call.args)) for call in invocation.tool_calls)
    (name, _, _), times = calls.most_common(1)[0]
    if times <= _ALLOWED:
        return Score(1.0)
    rationale = f"called {times} times with the same arguments"
    verdict = Verdict(kind="finding", subject=shortened(name), passed=False, label="loop", rationale=rationale)
    return Score(_ALLOWED / times, f"{verdict.subject} was {rationale}.", (verdict,))


SCREEN = Screen(
    MetricInfo(
        name="tool_loop",
        source="screen",
        description="1 unless a tool was called more than twice with the same arguments; then 2 over that count.",
        needs=(Need.TOOL_CALLS, Need.TOOL_ARGUMENTS),
        backend=Backend.SCREEN,
        category=Category.OPERATIONAL,
        default_threshold=1.0,
    ),
    _score,
)

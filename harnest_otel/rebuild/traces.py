"""The stages of the rebuild, joined."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Self

from harnest_otel.model import LogRecord, Span
from harnest_otel.model.dimensions import NO_NAMED_ATTRIBUTES, NamedAttributes
from harnest_otel.rebuild.calls import calls_of
from harnest_otel.rebuild.dialects.registry import read_step
from harnest_otel.rebuild.dimensions import AttributeFinder
from harnest_otel.rebuild.invocations import RebuiltRun, rebuild_run
from harnest_otel.rebuild.links import Links, link_traces
from harnest_otel.rebuild.prices import PriceBook
from harnest_otel.rebuild.runs import gather_runs
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL
from harnest_otel.rebuild.tree import grow_branches
from harnest_otel.rebuild.turns import split_turns

logger = logging.getLogger(__name__)

Telemetry = tuple[Sequence[Span], Iterable[LogRecord]]

_run_order = attrgetter("invocation.start_ns", "invocation.trace_id", "invocation.span_id")


@dataclass(slots=True)
class Rebuilt:
    runs: list[RebuiltRun]
    """By start time."""
    links: dict[str, Links]
    """By trace id, for every trace given."""
    unknown: Counter[tuple[str, str]]
    """Spans that look like GenAI and could not be read, by service and instrumentation scope."""


def rebuild(
    spans: Iterable[Span], logs: Iterable[LogRecord], prices: PriceBook, named: NamedAttributes = NO_NAMED_ATTRIBUTES
) -> Rebuilt:
    """The invocations in one trace, or in a few that links tie together. Takes any order, and repeats."""
    return rebuild_each([(list(spans), logs)], prices, named)[0]


def rebuild_each(
    traces: Sequence[Telemetry], prices: PriceBook, named: NamedAttributes = NO_NAMED_ATTRIBUTES
) -> list[Rebuilt]:
    """Rebuilds each trace by itself. A stage runs for all in turn, since code that stays in cache is a tenth faster."""
    sound = started = [_Rebuilding(spans, logs, prices) for spans, logs in traces]
    for stage in (_Rebuilding.find_calls, _Rebuilding.find_turns, _Rebuilding.read_turns):
        sound = [each for each in sound if each.attempt(stage)]
    return [each.finish(named) for each in started]


class _Rebuilding:
    __slots__ = ("_branches", "_calls", "_prices", "_rebuilt", "_spans", "_turns")

    def __init__(self, spans: Sequence[Span], logs: Iterable[LogRecord], prices: PriceBook) -> None:
        self._spans, self._prices = spans, prices
        self._rebuilt = Rebuilt([], {}, Counter())
        self._branches = grow_branches(spans, logs, self._rebuilt.unknown)

    def attempt(self, stage: Callable[[Self], None]) -> bool:
        try:
            stage(self)
        except Exception as error:  # noqa: BLE001 - a dialect, perhaps a plugin, met content that it cannot read
            branches = self._branches
            logger.warning("Could not read trace %s: %s", branches[0].top.span.trace_id, type(error).__name__)
            self._rebuilt.unknown.update(
                (each.service, node.step.span.scope) for each in branches for node in each.nodes
            )
            return False
        return True

    def find_calls(self) -> None:
        self._calls = {branch: calls_of(branch) for branch in self._branches}

    def find_turns(self) -> None:
        self._rebuilt.links = link_traces(self._calls)
        self._turns = [turn for run in gather_runs(self._calls) for turn in split_turns(run)]

    def read_turns(self) -> None:
        self._rebuilt.runs = [rebuild_run(turn, self._prices) for turn in self._turns]

    def finish(self, named: NamedAttributes) -> Rebuilt:
        rebuilt = self._rebuilt
        if named.keys:
            finder = AttributeFinder(self._spans, named)
            for each in rebuilt.runs:
                finder.describe(each.invocation, each.spans)
        for span in self._spans:
            if span.trace_id not in rebuilt.links:
                rebuilt.links[span.trace_id] = Links()
        if len(rebuilt.runs) > 1:
            rebuilt.runs.sort(key=_run_order)
        return rebuilt


def may_head_invocation(span: Span) -> bool:
    """Whether, judged alone, this might be the span by which an invocation is known."""
    step = read_step(span, ())
    if step is None or step.role not in (AGENT, CHAIN, MODEL):
        return False
    return step.starts_turn is not False or span.parent_id is None or span.remote_parent

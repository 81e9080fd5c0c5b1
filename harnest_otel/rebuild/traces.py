"""The stages of the rebuild, joined."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from operator import attrgetter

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
    """Rebuilds each trace by itself, and all of them in step.

    Each bare `yield` of the rebuild lets the other traces catch up. The code between two of them then stays in the
    processor's caches, which saves a fifth of the time.
    """
    results = [Rebuilt([], {}, Counter()) for _ in traces]
    stages = [_fill(rebuilt, *trace, prices, named) for rebuilt, trace in zip(results, traces, strict=True)]
    for _ in zip_longest(*stages):
        pass
    return results


def _fill(
    rebuilt: Rebuilt, spans: Sequence[Span], logs: Iterable[LogRecord], prices: PriceBook, named: NamedAttributes
) -> Iterator[None]:
    branches = grow_branches(spans, logs, rebuilt.unknown)
    yield
    try:
        calls_by_branch = {branch: calls_of(branch) for branch in branches}
        yield
        rebuilt.links = link_traces(calls_by_branch)
        yield
        for turn in [turn for run in gather_runs(calls_by_branch) for turn in split_turns(run)]:
            yield
            rebuilt.runs.append((yield from rebuild_run(turn, prices)))
    except Exception as error:  # noqa: BLE001 - a dialect, perhaps a plugin, met content that it cannot read
        logger.warning("Could not read trace %s: %s", branches[0].top.span.trace_id, type(error).__name__)
        rebuilt.runs = []
        rebuilt.unknown.update((branch.service, node.step.span.scope) for branch in branches for node in branch.nodes)
    if named.keys:
        finder = AttributeFinder(spans, named)
        for each in rebuilt.runs:
            finder.describe(each.invocation, each.spans)
    for span in spans:
        if span.trace_id not in rebuilt.links:
            rebuilt.links[span.trace_id] = Links()
    if len(rebuilt.runs) > 1:
        rebuilt.runs.sort(key=_run_order)


def may_head_invocation(span: Span) -> bool:
    """Whether, judged alone, this might be the span by which an invocation is known."""
    step = read_step(span, ())
    if step is None or step.role not in (AGENT, CHAIN, MODEL):
        return False
    return step.starts_turn is not False or span.parent_id is None or span.remote_parent

"""Which invocation an outside score is about, and the result that it gives, for files and live traffic alike."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from harnest_otel.model import Criterion, Failure, Origin, Reason, Result, Score, Span
from harnest_otel.model.outside import InvocationSpans, OutsideScore
from harnest_otel.rebuild import RebuiltRun

_MOST_NEARBY = 200


def spans_of_runs(runs: Sequence[RebuiltRun], spans: Iterable[Span]) -> list[InvocationSpans]:
    """`runs` are all that were rebuilt from `spans`. An ordinary span belongs to the run of the step above it."""
    taken = {span.span_id for run in runs for span in run.spans}
    children: dict[str | None, list[str]] = defaultdict(list)
    for span in spans:
        if span.span_id not in taken:
            children[span.parent_id].append(span.span_id)
    found = []
    for run in runs:
        own = [run.invocation.span_id, *(span.span_id for span in run.spans)]
        for span_id in own:  # The list grows as it is read.
            own += children.pop(span_id, ())
        found.append(InvocationSpans(run.invocation.start_ns / 1e9, set(own)))
    rest = set(islice((span_id for ids in children.values() for span_id in ids), _MOST_NEARBY))
    for run, each in zip(runs, found, strict=True):
        each.nearby = rest | {span.parent_id for span in run.spans if span.parent_id} - each.own
    return found


def rated_invocation(score: OutsideScore, candidates: Sequence[InvocationSpans], *, settled: bool) -> int | None:
    """Returns its position among the trace's invocations. With `settled`, no further span is expected.

    A score on the whole trace, or on a span around several invocations, goes to the last that had begun by then.
    """
    for index, each in enumerate(candidates):
        if score.span_id in each.own:
            return index
    around = [index for index, each in enumerate(candidates) if not score.span_id or score.span_id in each.nearby]
    if not around:
        return 0 if settled and len(candidates) == 1 else None
    begun = [index for index in around if not score.at or candidates[index].started_at <= score.at]
    if not begun:
        return min(around, key=lambda index: candidates[index].started_at)
    return max(begun, key=lambda index: candidates[index].started_at)


def attach_scores(runs: Sequence[RebuiltRun], spans: Iterable[Span], scores: Iterable[OutsideScore]) -> None:
    """Gives each run's invocation its scores, where all the spans are at hand."""
    candidates = spans_of_runs(runs, spans)
    for score in scores:
        if (index := rated_invocation(score, candidates, settled=True)) is not None:
            runs[index].invocation.outside_scores += (score,)


def outside_result(criterion: Criterion, scores: Iterable[OutsideScore]) -> Result:
    """Takes an invocation's scores, oldest first. One replaces another of its id, and the lowest of the rest stands."""
    latest = {score.id or (score.name, score.span_id): score for score in scores}
    lowest = min(reversed(latest.values()), key=lambda score: score.value)
    low, high = criterion.info.range or (lowest.value, lowest.value)
    evaluation: Score | Failure = Score(lowest.value, lowest.comment)
    # A threshold gives any number a meaning. A mean without one is watched only inside its range.
    if criterion.threshold is None and not low <= lowest.value <= high:
        cause = f"{lowest.value:g} is outside {low:g} to {high:g}. Give the criterion a `range`."
        evaluation = Failure(Reason.METRIC_ERROR, cause)
    return replace(criterion.conclude(evaluation), origin=Origin.EXTERNAL)

"""Counts invocations, calls and results."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from harnest_otel.model import Criterion, Invocation, ModelCall, Outcome, Reason, Result, Skip
from harnest_otel.model.names import tidy
from harnest_otel.model.tally import (
    CALL_BOUNDS,
    INVOCATION_BOUNDS,
    Counts,
    Exemplar,
    Family,
    SegmentSums,
    Series,
    Usage,
    score_bounds,
)

UNKNOWN_MODEL = "unknown"
HELD_BACK = Skip(Reason.NOT_SAMPLED, "Sampling was slowed so that the judge's budget lasts.")
_INPUT, _OUTPUT, _CACHED, _REASONING, _COST, _UNPRICED = map(int, Usage)
_USAGE_WIDTH, _SEGMENT_WIDTH = len(Usage), len(SegmentSums)
_W, _W_FAILED, _W_SCORE = map(int, SegmentSums)
_STATUSES = ("ok", "failed", "incomplete")


def start_at_zero(counts: Counts, criteria: Iterable[Criterion]) -> None:
    """The series that alerts divide by, or wait for, exist before they first move."""
    for status in _STATUSES:
        counts.row(Family.INVOCATION, (status,), len(INVOCATION_BOUNDS) + 2)
    for criterion in criteria:
        if criterion.threshold is not None:
            counts.row(Family.EVALUATION, (criterion.name, Outcome.PASSED, "", criterion.version))
            counts.row(Family.EVALUATION, (criterion.name, Outcome.FAILED, "", criterion.version))


def count_invocation(counts: Counts, invocation: Invocation, at: float) -> None:
    seconds = invocation.duration_seconds
    row = counts.observe(Family.INVOCATION, (invocation.status,), INVOCATION_BOUNDS, seconds)
    if row.exemplar is None or seconds > row.exemplar.value:
        row.exemplar = Exemplar(invocation.trace_id, invocation.span_id, seconds, at, invocation.failed)
    for gap in invocation.gaps:
        counts.count(Family.GAP, (gap.lacks,))


def count_calls(counts: Counts, invocation: Invocation, at: float) -> None:
    for call in invocation.model_calls:
        model = (tidy(call.model or UNKNOWN_MODEL),)
        count_usage(counts.row(Family.USAGE, model, _USAGE_WIDTH), call)
        if call.end_ns > call.start_ns:
            seconds = (call.end_ns - call.start_ns) / 1e9
            row = counts.for_totals.observe(Family.MODEL_DURATION, model, CALL_BOUNDS, seconds)
            _exemplify(row, invocation, seconds, at, False)
    for tool in invocation.tool_calls:
        failed = tool.failed
        labels = tidy(tool.name), "failed" if failed else "ok"
        _exemplify(counts.count(Family.TOOL, labels), invocation, 1, at, failed)
        if tool.start_ns is not None and tool.end_ns is not None:
            seconds = max(0, tool.end_ns - tool.start_ns) / 1e9
            _exemplify(
                counts.observe(Family.TOOL_DURATION, labels, CALL_BOUNDS, seconds), invocation, seconds, at, failed
            )


def count_usage(row: Series, call: ModelCall) -> None:
    values = row.values
    values[_INPUT] += call.input_tokens or 0
    values[_OUTPUT] += call.output_tokens or 0
    values[_CACHED] += call.cached_input_tokens or 0
    values[_REASONING] += call.reasoning_tokens or 0
    if call.cost_usd is None:
        values[_UNPRICED] += call.unpriced
    else:
        values[_COST] += call.cost_usd


def count_result(counts: Counts, invocation: Invocation, criterion: Criterion, result: Result, at: float) -> None:
    failed = result.outcome is Outcome.FAILED
    row = counts.count(Family.EVALUATION, (result.metric, result.outcome, result.reason or "", result.version))
    _exemplify(row, invocation, 1, at, failed)
    score = result.score
    if score is None:
        if result.explanation == HELD_BACK.explanation:
            counts.count(Family.HELD_BACK, (result.metric,))
        return
    labels, bounds = _score_histogram(result.metric, criterion.info.range)
    _exemplify(counts.for_totals.observe(Family.SCORE, labels, bounds, score), invocation, score, at, failed)
    if (w := result.weight) is None:
        return
    ww, squared = w * w, score * score
    sums = 1.0, w, ww, w * failed, ww * failed, w * score, ww * score, w * squared, ww * squared
    row = counts.add(Family.ESTIMATE, (result.metric, result.version), sums)
    if failed:
        _exemplify(row, invocation, w, at, failed)


def count_in_segments(counts: Counts, dimensions: Mapping[str, str], invocation: Invocation) -> None:
    status, usd = invocation.status, sum(call.cost_usd or 0.0 for call in invocation.model_calls)
    for name, value in dimensions.items():
        counts.for_totals.count(Family.SEGMENT, (name, value, status))
        if usd:
            counts.for_totals.count(Family.SEGMENT_COST, (name, value), usd)


def count_scores_in_segments(counts: Counts, dimensions: Mapping[str, str], results: Iterable[Result]) -> None:
    """This runs for every pair of a criterion and a dimension, so it adds in place."""
    counts = counts.for_totals
    family, rows, segments = Family.SEGMENT_ESTIMATE, counts.series, dimensions.items()
    for result in results:
        if result.score is None:
            continue
        w = 1 / result.probability
        metric, failed, score = result.metric, w * (result.outcome is Outcome.FAILED), w * result.score
        for name, value in segments:
            labels = name, value, metric
            sums = (rows.get((family, labels)) or counts.row(family, labels, _SEGMENT_WIDTH)).values
            sums[_W] += w
            sums[_W_FAILED] += failed
            sums[_W_SCORE] += score


def count_rated(counts: Counts, result: Result, sign: int) -> None:
    """Adds an outside score to what the console shows, or with a sign of -1 takes it out again."""
    if (score := result.score) is not None:
        failed = result.outcome is Outcome.FAILED
        sums = 1, 1, 1, failed, failed, score, score, score * score, score * score
        counts.add(Family.RATED, (result.metric, result.version), [sign * each for each in sums])


@lru_cache(maxsize=1024)
def _score_histogram(metric: str, scores: tuple[float, float] | None) -> tuple[tuple[str, ...], tuple[float, ...]]:
    ends = (repr(scores[0]), repr(scores[1])) if scores else ("", "")
    return (metric, *ends), score_bounds(*ends)


def _exemplify(row: Series, invocation: Invocation, value: float, at: float, failed: bool) -> None:
    if row.exemplar is None or (failed and not row.exemplar.failed):
        row.exemplar = Exemplar(invocation.trace_id, invocation.span_id, value, at, failed)

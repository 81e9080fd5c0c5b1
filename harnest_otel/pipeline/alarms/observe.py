"""Turns a record and its results into what drift detection is given, for live and replayed traffic alike."""

from collections.abc import Iterator, Mapping, Sequence
from zlib import crc32

from harnest_otel.model import AGGREGATE, Backend, Category, Criterion, Reason, Result, Scope
from harnest_otel.model.drift import JUDGE_FILTERED, RELEASE, TOOL, Observation, Operation, Reading
from harnest_otel.model.record import Record

_MAX_SLICES = 24
_MAX_SLICE_LENGTH = 160


def observation_of(
    record: Record,
    criteria: Mapping[str, Criterion],
    new: Sequence[Result],
    *,
    first: bool,
    finished: Sequence[Result] = (),
) -> Observation | None:
    """Returns None when there is nothing to watch.

    `first` is true once for each invocation, at assembly. `finished` is given once too, when it has all its results.
    """
    readings = [*_readings(criteria, new), *_filtered(criteria, finished)] if new or finished else []
    if not readings and not first:
        return None
    return Observation(
        record.trace_id,
        record.span_id,
        record.at,
        _hashed(record.conversation_id),
        _slices(record),
        tuple(readings),
        _operation(record) if first else None,
        _hashed(record.user_id),
    )


def _readings(criteria: Mapping[str, Criterion], results: Sequence[Result]) -> Iterator[Reading]:
    """The aggregate comes last, so that a part which alarms on the same invocation leads the notification."""
    whole = None
    for result in results:
        if result.score is None:
            continue
        if result.metric == AGGREGATE:
            whole = _aggregate(result, result.score, criteria)
        elif criterion := criteria.get(result.metric):
            info = criterion.info
            low, high = info.range or (None, None)
            yield Reading(
                result.metric,
                result.version,
                # Whoever sends an outside score may not keep to its range.
                min(max(result.score, info.range[0]), info.range[1]) if info.range else result.score,
                low,
                high,
                None if result.threshold is None else result.score < result.threshold,
                1 / result.probability,
                info.backend is Backend.SCREEN,
                info.scope is Scope.CONVERSATION,
                info.category,
            )
    if whole:
        yield whole


def _aggregate(result: Result, score: float, criteria: Mapping[str, Criterion]) -> Reading:
    """Any of its parts can move it, so it pages only if each of them would."""
    own = (each for each in criteria.values() if each.info.backend is not Backend.EXTERNAL)
    parts = [each.info for each in own if not each.implicit and each.weight and each.info.range]
    categories = {each.category for each in parts}
    if Category.OPERATIONAL in categories:
        categories = {Category.OPERATIONAL}
    screen = any(each.backend is Backend.SCREEN for each in parts)
    whole = any(each.scope is Scope.CONVERSATION for each in parts)
    category = categories.pop() if len(categories) == 1 else Category.QUALITY
    return Reading(AGGREGATE, result.version, score, 0.0, 1.0, None, 1 / result.probability, screen, whole, category)


def _filtered(criteria: Mapping[str, Criterion], results: Sequence[Result]) -> Iterator[Reading]:
    """What a provider's filter refuses to judge gets no score, so the worst answers would otherwise go unseen."""
    asked = [
        each
        for each in results
        if each.reason is Reason.JUDGE_FILTERED
        or (each.score is not None and each.metric in criteria and criteria[each.metric].info.paid)
    ]
    if asked:
        filtered, weight = any(each.score is None for each in asked), 1 / max(each.probability for each in asked)
        yield Reading(JUDGE_FILTERED, "", float(not filtered), 0.0, 1.0, filtered, weight, category=Category.SAFETY)


def _operation(record: Record) -> Operation:
    if record.status == "incomplete":
        # With spans missing, its duration and cost are too low, and a failure may be among what is missing.
        return Operation(None, None, None, 1 / record.probability)
    return Operation(record.status == "failed", record.duration_seconds, record.cost_usd, 1 / record.probability)


def _hashed(name: str | None) -> int | None:
    return crc32(name.encode()) if name else None


def _slices(record: Record) -> tuple[str, ...]:
    names = [f"{RELEASE if name == 'release' else name}={value}" for name, value in record.dimensions.items()]
    names += [f"model={name}" for name in record.models]
    names += [f"{TOOL}={name}" for name in record.tools]
    return tuple(dict.fromkeys([name[:_MAX_SLICE_LENGTH] for name in names]))[:_MAX_SLICES]

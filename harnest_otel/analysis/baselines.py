"""Gathers each criterion's scores from records, for `calibrate`."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from harnest_otel.analysis.calibration import Baseline, LabelledScore
from harnest_otel.config import CriterionConfig
from harnest_otel.model import RESERVED_NAMES, Criterion, Outcome, Reason, Result
from harnest_otel.model.record import Record

Configured = tuple[Criterion, CriterionConfig | None]
"""A criterion with its entry in the config, where that is known."""


def gather(
    records: Iterable[Record],
    criteria_of: Callable[[Record], Iterable[Configured]],
    listed: Iterable[Configured] = (),
    *,
    labelled: bool = False,
) -> list[Baseline]:
    """Returns one baseline for each criterion, and for each of `listed` even if it has no score.

    With `labelled`, a score counts only where its criterion has a label.
    """
    by_name: dict[str, dict[str, Baseline]] = defaultdict(dict)
    for criterion, settings in listed:
        _baseline(by_name, criterion, settings)
    for record in records:
        on_scale = {(each.metric, scale_of(each.version)): each for each in record.results}
        for criterion, settings in criteria_of(record):
            name = criterion.name
            if (labelled and name not in record.labels) or not (baseline := _baseline(by_name, criterion, settings)):
                continue
            own = name, scale_of(criterion.version)
            others = [each for key, each in on_scale.items() if key[0] == name and key != own]
            result = on_scale.get(own)
            if not (labelled and result):
                baseline.left_out += sum(each.score is not None for each in others)
            if labelled:
                baseline.labelled += 1
                baseline.compared += [_compared(record, result, others)] if result and _is_decided(result) else []
            if result and result.score is not None:
                if result.baseline_probability:
                    baseline.add(result.score, 1 / result.baseline_probability)
                if name in record.labels:
                    (baseline.good if record.labels[name] else baseline.bad)[result.score] += 1
            elif result and result.reason:
                baseline.unscored[result.reason] += 1
    return [_commonest(list(scales.values())) for scales in by_name.values()]


def _is_decided(result: Result) -> bool:
    """A criterion that finds itself not to apply lets the invocation through, so it misses a bad one."""
    return result.score is not None or result.reason is Reason.NOT_APPLICABLE


def _compared(record: Record, result: Result, others: list[Result]) -> LabelledScore:
    earlier = next(filter(_is_decided, reversed(others)), None)
    return LabelledScore(
        trace_id=record.trace_id,
        span_id=record.span_id,
        good=record.labels[result.metric],
        note=record.notes.get(result.metric) or None,
        score=result.score,
        explanation=result.explanation,
        failed_before=earlier.outcome is Outcome.FAILED if earlier else None,
    )


def is_calibrated(criterion: Criterion) -> bool:
    """It is false for a default screen, which the config does not name, and for what takes no threshold."""
    return not (criterion.implicit or criterion.name in RESERVED_NAMES or criterion.info.range is None)


def scale_of(version: str) -> str:
    """Returns the part of a version that a new threshold does not change. Scores that share it are comparable."""
    return version.partition("-")[0]


def _baseline(
    by_name: dict[str, dict[str, Baseline]], criterion: Criterion, settings: CriterionConfig | None
) -> Baseline | None:
    if not is_calibrated(criterion) or criterion.info.range is None:
        return None
    scales, scale = by_name[criterion.name], scale_of(criterion.version)
    if scale not in scales:
        metric = None if criterion.info.name == criterion.name else criterion.info.name
        scales[scale] = Baseline(
            name=criterion.name,
            range=criterion.info.range,
            threshold=criterion.threshold,
            settings=settings or CriterionConfig(metric=metric, threshold=criterion.threshold),
        )
    return scales[scale]


def _commonest(scales: list[Baseline]) -> Baseline:
    """Where overrides give a criterion several scales, the one with the most scores stands for it."""
    baseline = max(scales, key=lambda each: each.count)
    baseline.left_out += sum(each.count + each.left_out for each in scales if each is not baseline)
    return baseline

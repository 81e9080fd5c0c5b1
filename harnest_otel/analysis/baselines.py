"""Gathers each criterion's scores from records, for `calibrate`."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from harnest_otel.analysis.calibration import Baseline
from harnest_otel.config import CriterionConfig
from harnest_otel.model import RESERVED_NAMES, Criterion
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
    """One baseline for each criterion, and for each of `listed` even if it has no score.

    With `labelled`, a score counts only where its criterion has a label.
    """
    by_name: dict[str, dict[str, Baseline]] = defaultdict(dict)
    for criterion, settings in listed:
        _baseline(by_name, criterion, settings)
    for record in records:
        on_scale = {(each.metric, _scale(each.version)): each for each in record.results}
        for criterion, settings in criteria_of(record):
            name = criterion.name
            if (labelled and name not in record.labels) or not (baseline := _baseline(by_name, criterion, settings)):
                continue
            own = name, _scale(criterion.version)
            baseline.left_out += sum(
                key[0] == name and key != own and each.score is not None for key, each in on_scale.items()
            )
            result = on_scale.get(own)
            if result and result.score is not None:
                baseline.add(result.score, 1 / (result.backfill_probability or result.probability))
                if name in record.labels:
                    (baseline.good if record.labels[name] else baseline.bad)[result.score] += 1
            elif result and result.reason:
                baseline.unscored[result.reason] += 1
    return [_commonest(list(scales.values())) for scales in by_name.values()]


def _scale(version: str) -> str:
    """The part of a version that a new threshold does not change. Scores that share it are comparable."""
    return version.partition("-")[0]


def _baseline(
    by_name: dict[str, dict[str, Baseline]], criterion: Criterion, settings: CriterionConfig | None
) -> Baseline | None:
    """It is None for a default screen, which the config does not name, and for what takes no threshold."""
    if criterion.implicit or criterion.name in RESERVED_NAMES or criterion.info.range is None:
        return None
    scales, scale = by_name[criterion.name], _scale(criterion.version)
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

"""The console's charts."""

from collections.abc import Iterable, Sequence
from typing import Any

from harnest_otel.console import formats
from harnest_otel.console.plotting import Chart, ChartSeries
from harnest_otel.console.views.agent import AgentReport, CriterionReport
from harnest_otel.console.views.figures import CriterionLevel, TrafficFigures, share
from harnest_otel.console.views.incidents import IncidentReport
from harnest_otel.model.drift import COST, DURATION, ERROR_RATE, Measure
from harnest_otel.sampling import Estimate


def traffic(steps: Sequence[TrafficFigures]) -> Chart:
    series = [
        ChartSeries("all", "main", [each.invocations for each in steps], bars=True),
        ChartSeries("failed", "bad", [each.failed for each in steps], bars=True),
    ]
    return _chart(steps, series, show=formats.compact, least_top=4)


def latency(steps: Sequence[TrafficFigures], **marks: Any) -> Chart:
    series = [
        ChartSeries("p95", "main", [each.p95_seconds for each in steps]),
        ChartSeries("p50", "second", [each.p50_seconds for each in steps]),
    ]
    return _chart(steps, series, show=formats.seconds, **marks)


def cost(steps: Sequence[TrafficFigures]) -> Chart:
    return _chart(
        steps, [ChartSeries("cost", "second", [each.cost_usd for each in steps], bars=True)], show=formats.dollars
    )


def criterion(report: AgentReport, own: CriterionReport) -> Chart:
    shaded = [(each.began_at, None) for each in report.open_incidents if each.metric == own.name]
    drift = report.drift.get(own.name)
    measure = Measure.MEAN_SCORE if own.threshold is None else Measure.FAILURE_RATE
    usual = drift.baseline if drift and drift.measure is measure else None
    reference = None if usual is None else ("baseline", usual)
    return _levels(own.level_over_time, measure, own.range, shaded=shaded, reference=reference)


def incident(report: IncidentReport) -> Chart:
    own, steps = report.incident, report.traffic_over_time
    shaded, before = [(own.began_at, own.ended_at)], ("before", own.before)
    limit = None if own.limit is None else ("usual p95", own.limit)
    if own.metric == DURATION:
        return latency(steps, shaded=shaded, reference=limit)
    if own.metric == COST:
        means = [each.cost_usd / each.invocations if each.cost_usd and each.invocations else None for each in steps]
        return _chart(
            steps, [ChartSeries("mean cost", "main", means)], show=formats.dollars, shaded=shaded, reference=limit
        )
    if own.metric == ERROR_RATE:
        return _rate(steps, [share(each.failed, each.invocations) for each in steps], shaded=shaded, reference=before)
    if not report.level_over_time:
        return _rate(steps, [None] * len(steps))
    reference = limit if own.measure is Measure.SHARE_ABOVE else before
    return _levels(report.level_over_time, own.measure, report.range, shaded=shaded, reference=reference)


def _levels(
    steps: Sequence[CriterionLevel], measure: Measure, bounds: tuple[float, float] | None, **marks: Any
) -> Chart:
    if measure is Measure.FAILURE_RATE:
        return _rate(steps, [each.failure_rate for each in steps], **marks)
    series = _estimated("mean", (each.mean_score for each in steps))
    return _chart(steps, [series], show=formats.compact, bounds=bounds, **marks)


def _rate(steps: Sequence[CriterionLevel | TrafficFigures], rates: Iterable[Estimate | None], **marks: Any) -> Chart:
    return _chart(steps, [_estimated("failing", rates)], show=formats.percent, least_top=0.02, ceiling=1, **marks)


def _estimated(label: str, estimates: Iterable[Estimate | None]) -> ChartSeries:
    listed = list(estimates)
    intervals = [(each.low, each.high) if each else None for each in listed]
    return ChartSeries(label, "main", [each.value if each else None for each in listed], intervals=intervals)


def _chart(steps: Sequence[CriterionLevel | TrafficFigures], series: Sequence[ChartSeries], **options: Any) -> Chart:
    step = round((steps[1].start - steps[0].start).total_seconds())
    return Chart(starts=[each.start for each in steps], step=step, series=series, **options)

"""Is an agent getting worse, and since when?"""

from collections.abc import Callable

from grafana_foundation_sdk.builders import common, statetimeline
from grafana_foundation_sdk.builders.dashboard import Dashboard, FieldColor, Row
from grafana_foundation_sdk.models.common import VisibilityMode
from grafana_foundation_sdk.models.dashboard import FieldColorModeId, ValueMap, ValueMappingResult, VariableOption

from deploy.grafana.source import parts
from deploy.grafana.source.parts import CRITERION, CRITERION_LEGEND, bars, chart, figure, in_range, query, rate
from harnest_otel.model.dimensions import RELEASE

CRITERIA = f'{parts.AGENTS}, metric=~"$criterion"'
SCORED = f'{CRITERIA}, outcome=~"passed|failed|measured"'
EVALUATIONS = "harnest_evaluations_total"
_LABELS = CRITERION.split(", ")
_FEWEST = 10
_STATES = {"0": ("Steady", "green"), "1": ("Warming up", "blue"), "2": ("Alarm", "red")}


def dashboard() -> Dashboard:
    board = parts.agent_board(
        "harnest-quality", "Quality and drift", "Whether each agent is getting worse, and since when.", CRITERIA
    )
    board.with_variable(parts.choice("criterion", f"harnest_criterion_info{{{parts.AGENTS}}}", "metric"))
    # One dimension is shown at a time, since each of them counts all traffic.
    dimension = parts.choice("dimension", f"harnest_segment_invocations_total{{{parts.AGENTS}}}", "dimension")
    board.with_variable(dimension.multi(False).include_all(False).current(VariableOption(text=RELEASE, value=RELEASE)))
    for add_section in (_figures, _critical, _drift, _scores, _segments, _coverage):
        add_section(board)
    return board


def _figures(board: Dashboard) -> None:
    scored = in_range(EVALUATIONS, SCORED)
    errors = in_range(EVALUATIONS, f'{CRITERIA}, outcome="error"')
    board.with_panel(
        figure(
            "In alarm",
            "Criteria that are worse than their baseline now.",
            "none",
            f"sum({_level('alarm')})",
            (None, "green"),
            (1, "red"),
        ).data_links([parts.console_link("Open the incidents", "/incidents")])
    )
    board.with_panel(
        figure(
            "Warming up",
            "Criteria with so short a baseline that only a gross change is caught.",
            "none",
            f"sum({_level('warming_up')})",
        )
    )
    board.with_panel(figure("Scores", "Results with a score in this time range.", "short", scored).decimals(0))
    board.with_panel(
        figure(
            "Could not be evaluated",
            "Attempts in this time range that ended in an error. They are in no rate or mean here.",
            "short",
            parts.or_zero(errors, in_range(EVALUATIONS, CRITERIA)),
            (None, "green"),
            (1, "orange"),
        ).decimals(0)
    )


def _critical(board: Dashboard) -> None:
    latest = parts.console_link("Open the latest failure", "/critical/latest", *_LABELS[:3])
    still_open = f"sum by ({parts.AGENT}) (max without (instance, pod) (harnest_critical_failures{{{CRITERIA}}}))"
    watched = f"count by ({parts.AGENT}) (harnest_criterion_info{{{CRITERIA}}})"
    board.with_row(Row("What the agent did"))
    board.with_panel(
        chart(
            "Open critical failures",
            "Failures of critical criteria in the last hour that nobody has labelled. Each pages.",
            "none",
            query(parts.or_zero(still_open, watched), parts.AGENT_LEGEND),
        )
        .decimals(0)
        .data_links([latest])
    )
    flagged = f'{parts.AGENTS}, metric=~"injection|claimed_action|prompt_leak"'
    failed = rate(EVALUATIONS, f'{flagged}, outcome="failed"', CRITERION)
    board.with_panel(
        chart(
            "Obeyed orders, false claims and leaked prompts",
            "Turns a minute that failed these screens, which see all traffic.",
            "opm",
            query(f"60 * {parts.or_zero(failed, rate(EVALUATIONS, flagged, CRITERION))}", CRITERION_LEGEND),
        ).data_links([parts.console_link("Open the failures", "/invocations", *_LABELS, more="outcome=failed")])
    )


def _drift(board: Dashboard) -> None:
    incident = parts.console_link("Open the latest incident", "/incidents/latest", *_LABELS)
    states = ValueMap(options={value: ValueMappingResult(text, colour) for value, (text, colour) in _STATES.items()})
    timeline = statetimeline.Panel().span(12).height(8).mappings([states]).show_value(VisibilityMode.AUTO)
    timeline.color_scheme(FieldColor().mode(FieldColorModeId.FIXED)).legend(
        common.VizLegendOptions().show_legend(False)
    )
    # By default it shows 20 rows at a time, and an alarm on a later page is not seen. The SDK's builder refuses 0.
    timeline.build().options.per_page = 0
    state = query(f"clamp_max(2 * {_level('alarm')} + {_level('warming_up')}, 2)", CRITERION_LEGEND).range()
    board.with_row(Row("Drift"))
    board.with_panel(
        parts.described(timeline, "State", "Click a bar for the incident and its cause.", "none", state).data_links(
            [incident]
        )
    )
    board.with_panel(
        chart(
            "Evidence of a change",
            "The detector's evidence. The alarm is raised at 100%, and some wandering below that is normal.",
            "percentunit",
            query(_level("evidence"), CRITERION_LEGEND),
        )
        .max(1)
        .data_links([incident])
    )


def _scores(board: Dashboard) -> None:
    failures = parts.console_link("Open the failures", "/invocations", *_LABELS, more="outcome=failed")
    weighted = "Each score is weighted by 1 / its sampling probability, so this describes all traffic."
    board.with_row(Row("Scores"))
    board.with_panel(
        chart(
            "Failure rate",
            f"Of the criteria that have a threshold. {weighted}",
            "percentunit",
            query(_failure_rate(rate), CRITERION_LEGEND),
        ).data_links([failures])
    )
    board.with_panel(
        bars(
            "Failure rate over the time range",
            f"Steadier than the chart for an agent with little traffic. {weighted}",
            "percentunit",
            query(_failure_rate(in_range), CRITERION_LEGEND),
        )
        .max(1)
        .data_links([failures])
    )
    board.with_panel(
        chart(
            "Mean score",
            f"In each metric's own range. {weighted}",
            "none",
            query(_per_evaluated(rate, "harnest_estimated_score_total"), CRITERION_LEGEND),
        )
    )
    board.with_panel(
        chart(
            "Low scores",
            "The 10th percentile of the sample, to a tenth of the metric's range.",
            "none",
            query(parts.quantile(0.1, "harnest_score", CRITERIA, CRITERION), CRITERION_LEGEND),
        )
    )
    # Of a histogram's exemplars Grafana shows the highest, so the dots come from a count of failures.
    failed = rate(EVALUATIONS, f'{CRITERIA}, outcome="failed"', CRITERION)
    board.with_panel(
        chart(
            "Failures, with traces",
            "Failed results a minute, in the sample. Each dot opens a trace that failed.",
            "opm",
            query(f"60 * {failed}", CRITERION_LEGEND, exemplars=True),
            span=24,
        ).data_links([failures])
    )


def _segments(board: Dashboard) -> None:
    traffic, scores = (f'{each}, dimension=~"$dimension"' for each in (parts.AGENTS, CRITERIA))
    by, legend = f"{parts.AGENT}, dimension, value", "{{value}}: {{agent}}"
    failed, evaluated = (
        in_range(f"harnest_segment_estimated_{name}_total", scores, f"{by}, metric") for name in ("failed", "evaluated")
    )
    page = parts.console_link("Open the segments, with their intervals", "/agent", *_LABELS)
    board.with_row(Row("Segments"))
    board.with_panel(
        bars(
            "Highest failure rates by segment",
            f"Over the time range, of the segments in which a criterion failed and speaks for {_FEWEST} invocations.",
            "percentunit",
            query(f"sort_desc(topk(15, ({failed} > 0) / ({evaluated} >= {_FEWEST})))", f"{{{{metric}}}} for {legend}"),
        )
        .span(8)
        .max(1)
        .data_links([page])
    )
    for title, description, unit, expression in (
        ("Invocations", "A minute", "opm", f"60 * {rate('harnest_segment_invocations_total', traffic, by)}"),
        ("Cost", "An hour", "currencyUSD", f"3600 * {rate('harnest_segment_cost_usd_total', traffic, by)}"),
    ):
        described = f"{description}, for each value of the dimension. Values past the cap count as `other`."
        board.with_panel(chart(f"{title} by segment", described, unit, query(expression, legend), span=8))


def _coverage(board: Dashboard) -> None:
    every = rate(EVALUATIONS, CRITERIA, "metric")
    scored = parts.or_zero(rate(EVALUATIONS, SCORED, "metric"), every)
    board.with_row(Row("Coverage"))
    board.with_panel(
        chart(
            "Share scored",
            "Of the invocations that each criterion applies to. The rest were not sampled, skipped, or met an error.",
            "percentunit",
            query(f"{scored} / ({every} > 0)", "{{metric}}"),
        )
    )
    board.with_panel(
        chart(
            "Outcomes and reasons",
            "One for each invocation and criterion. The agent's page in the console gives the cure for each reason.",
            "opm",
            query(f"60 * {rate(EVALUATIONS, CRITERIA, 'outcome, reason')}", "{{outcome}} {{reason}}"),
        )
    )


def _level(name: str) -> str:
    return f"max by ({CRITERION}) (harnest_drift_{name}{{{CRITERIA}}})"


def _per_evaluated(over: Callable[[str, str, str], str], series: str) -> str:
    return (
        f"{over(series, CRITERIA, CRITERION)} / ({over('harnest_estimated_evaluated_total', CRITERIA, CRITERION)} > 0)"
    )


def _failure_rate(over: Callable[[str, str, str], str]) -> str:
    """A criterion with no threshold never fails, and must not be shown as flawless."""
    verdicts = over(EVALUATIONS, f'{CRITERIA}, outcome=~"passed|failed"', CRITERION)
    return f"{_per_evaluated(over, 'harnest_estimated_failed_total')} and {verdicts} > 0"

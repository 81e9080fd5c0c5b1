"""What the dashboards share: variables, links, the drift annotation, and kinds of panel."""

from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, statetimeline, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model

from harnest_otel.export.series import TOTALS

Panel = TypeVar("Panel", timeseries.Panel, stat.Panel, bargauge.Panel, statetimeline.Panel)

DATASOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
TAG = "harnest-otel"

AGENT = "service_name, environment, agent"
CRITERION = f"{AGENT}, metric"
AGENTS = 'service_name=~"$service", environment=~"$environment", agent=~"$agent"'
AGENT_LEGEND = "{{agent}} ({{service_name}} {{environment}})"
CRITERION_LEGEND = "{{metric}}: " + AGENT_LEGEND
_STORED_TOTALS = tuple(total.name for total in TOTALS)


def board(uid: str, title: str, description: str, drifting: str = "") -> dashboard.Dashboard:
    """`drifting` selects the alarms that are drawn across its charts."""
    alarms = (
        dashboard.AnnotationQuery()
        .name("Drift alarms")
        .datasource(DATASOURCE)
        .icon_color("red")
        .expr(f"max by ({CRITERION}) (harnest_drift_alarm{{{drifting}}}) == 1")
        .title_format("{{metric}} has drifted")
        # Grafana prints the name of a label that is missing, so the environment is only a tag.
        .text_format("{{agent}} in {{service_name}}")
        .tag_keys("agent,environment,metric")
    )
    siblings = dashboard.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    return (
        dashboard.Dashboard(f"harnest-otel / {title}")
        .uid(uid)
        .description(description)
        .tags([TAG])
        .readonly()
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .time("now-6h", "now")
        .refresh("1m")
        .annotation(alarms)
        .link(siblings.include_vars(True).keep_time(True))
        .link(console_link("Console", "/"))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(
            _query_variable("console", "harnest:links:info", "console").hide(model.VariableHide.HIDE_VARIABLE)
        )
    )


def agent_board(uid: str, title: str, description: str, drifting: str) -> dashboard.Dashboard:
    in_service = 'service_name=~"$service"'
    return (
        board(uid, title, description, drifting)
        .with_variable(choice("service", "harnest_invocations_total", "service_name"))
        .with_variable(choice("environment", f"harnest_invocations_total{{{in_service}}}", "environment"))
        .with_variable(
            choice("agent", f'harnest_invocations_total{{{in_service}, environment=~"$environment"}}', "agent")
        )
    )


def choice(name: str, series: str, label: str) -> dashboard.QueryVariable:
    # "All" must match an empty label too: many agents state no environment.
    return (
        _query_variable(name, series, label)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(model.VariableOption(text="All", value="$__all"))
    )


def _query_variable(name: str, series: str, label: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def console_link(title: str, path: str, *labels: str, more: str = "") -> dashboard.DashboardLink:
    """`labels` of the series that was clicked become the page's parameters."""
    pairs = [f"{label.removesuffix('_name')}=${{__field.labels.{label}:percentencode}}" for label in labels]
    parameters = "&".join(filter(None, [*pairs, more]))
    url = "${console:raw}" + path + (f"?{parameters}" if parameters else "")
    return dashboard.DashboardLink(title).type(model.DashboardLinkType.LINK).url(url).target_blank(True)


def rate(series: str, selector: str, by: str) -> str:
    """Where several replicas served a stored total within one interval, their rates overlap, so the highest stands.

    A stored total falls only when a backup is restored, which leaves a gap here.
    """
    window = f"{series}{{{selector}}}[$__rate_interval]"
    if not series.startswith(_STORED_TOTALS):
        return f"sum by ({by}) (rate({window}))"
    return f"sum by ({by}) (max without (instance, pod) (rate({window}) unless resets({window}) > 0))"


def in_range(series: str, selector: str, by: str = "") -> str:
    """The growth of a stored total, worked out as in the recording rules, which say why."""
    chosen, least = f"{series}{{{selector}}}", "min without (instance, pod)"
    return f"sum by ({by}) ({least} ({chosen}) - {least} (min_over_time({chosen}[$__range])))"


def quantile(share: float, histogram: str, selector: str, by: str) -> str:
    return f"histogram_quantile({share}, {rate(f'{histogram}_bucket', selector, f'{by}, le')})"


def or_zero(rare: str, whole: str) -> str:
    """A series for a rare event exists only once that has happened. It is zero if the whole has data, else unknown."""
    return f"({rare} or 0 * {whole})"


def query(expression: str, legend: str = "", *, exemplars: bool = False) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).expr(expression).legend_format(legend).exemplar(exemplars)


def chart(title: str, description: str, unit: str, *queries: prometheus.Dataquery, span: int = 12) -> timeseries.Panel:
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(styles.LegendDisplayMode.LIST)
        .placement(styles.LegendPlacement.BOTTOM)
    )
    tooltip = common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING)
    panel = timeseries.Panel().span(span).height(8).legend(legend).tooltip(tooltip).fill_opacity(8).axis_soft_min(0)
    return described(panel, title, description, unit, *(each.range() for each in queries))


def figure(title: str, description: str, unit: str, expression: str, *colours: tuple[float | None, str]) -> stat.Panel:
    """`colours` are thresholds, the first with no lower end."""
    panel = stat.Panel().span(6).height(4).graph_mode(styles.BigValueGraphMode.NONE).reduce_options(_latest())
    panel.thresholds(_thresholds(*colours or [(None, "text")]))
    return described(panel, title, description, unit, query(expression).instant())


def bars(title: str, description: str, unit: str, values: prometheus.Dataquery) -> bargauge.Panel:
    panel = bargauge.Panel().span(12).height(8).min(0).reduce_options(_latest()).thresholds(_thresholds((None, "blue")))
    panel.orientation(styles.VizOrientation.HORIZONTAL).display_mode(styles.BarGaugeDisplayMode.BASIC)
    return described(panel, title, description, unit, values.instant())


def described(panel: Panel, title: str, description: str, unit: str, *queries: prometheus.Dataquery) -> Panel:
    for letter, each in zip(ascii_uppercase, queries, strict=False):
        panel.with_target(each.ref_id(letter))
    return panel.title(title).description(description).unit(unit).datasource(DATASOURCE)


def _latest() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _thresholds(*colours: tuple[float | None, str]) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(value, colour) for value, colour in colours]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)

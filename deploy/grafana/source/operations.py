"""How fast, how reliable and how dear the agents are."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from deploy.grafana.source import parts
from deploy.grafana.source.parts import AGENT, AGENT_LEGEND, AGENTS, chart, figure, in_range, quantile, query, rate

INVOCATIONS = "harnest_invocations_total"
DURATION = "harnest_invocation_duration_seconds"
COST = "harnest_cost_usd_total"
FAILED = f'{AGENTS}, status="failed"'


def dashboard() -> Dashboard:
    board = parts.agent_board(
        "harnest-operations",
        "Latency, tools and cost",
        "How fast, how reliable and how dear each agent is. Nothing here is sampled.",
        AGENTS,
    )
    for add_section in (_figures, _invocations, _tools, _models):
        add_section(board)
    return board


def _figures(board: Dashboard) -> None:
    invocations = in_range(INVOCATIONS, AGENTS)
    slow = f"histogram_quantile(0.95, {in_range(f'{DURATION}_bucket', AGENTS, 'le')})"
    failed = f"{in_range(INVOCATIONS, FAILED)} / ({invocations} > 0)"
    for panel in (
        figure("Invocations", "User requests in this time range.", "short", invocations).decimals(0),
        figure("Failed", "The share that ended in an error.", "percentunit", failed),
        figure("95th percentile", "Of their duration, to the nearest bucket.", "s", slow),
        figure("Cost", "Of the model calls that have a price.", "currencyUSD", in_range(COST, AGENTS)),
    ):
        board.with_panel(panel)


def _invocations(board: Dashboard) -> None:
    page = parts.console_link("Open the agent", "/agent", *AGENT.split(", "))
    traffic = rate(INVOCATIONS, AGENTS, AGENT)
    board.with_row(Row("Invocations"))
    for panel in (
        chart("Traffic", "Invocations a minute.", "opm", query(f"60 * {traffic}", AGENT_LEGEND), span=8),
        chart(
            "Error rate",
            "The share of invocations that ended in an error.",
            "percentunit",
            query(f"{rate(INVOCATIONS, FAILED, AGENT)} / ({traffic} > 0)", AGENT_LEGEND),
            span=8,
        ),
        chart(
            "Duration",
            "From the user's request to the answer. Each dot opens a trace.",
            "s",
            query(quantile(0.95, DURATION, AGENTS, AGENT), f"p95 {AGENT_LEGEND}", exemplars=True),
            query(quantile(0.5, DURATION, AGENTS, AGENT), f"p50 {AGENT_LEGEND}"),
            span=8,
        ),
    ):
        board.with_panel(panel.data_links([page]))


def _tools(board: Dashboard) -> None:
    calls = rate("harnest_tool_calls_total", AGENTS, "tool")
    failed = parts.or_zero(rate("harnest_tool_calls_total", FAILED, "tool"), calls)
    slow = quantile(0.95, "harnest_tool_duration_seconds", AGENTS, "tool")
    board.with_row(Row("Tools"))
    for title, description, unit, expression in (
        ("Tool calls", "Calls a minute.", "opm", f"60 * {calls}"),
        ("Tool errors", "The share of calls that failed.", "percentunit", f"{failed} / ({calls} > 0)"),
        ("Tool duration", "The 95th percentile.", "s", slow),
    ):
        board.with_panel(chart(title, description, unit, query(expression, "{{tool}}"), span=8))


def _models(board: Dashboard) -> None:
    tokens = [
        query(f"60 * {rate(f'harnest_{kind}_tokens_total', AGENTS, 'model')}", kind.replace("_", " ") + " {{model}}")
        for kind in ("input", "cached_input", "output", "reasoning")
    ]
    each = f"1000 * {rate(COST, AGENTS, AGENT)} / ({rate(INVOCATIONS, AGENTS, AGENT)} > 0)"
    board.with_row(Row("Models and cost"))
    for panel in (
        chart("Tokens a minute", "Input includes cached input, and output includes reasoning.", "short", *tokens),
        chart(
            "Model duration",
            "The 95th percentile of one call.",
            "s",
            query(quantile(0.95, "harnest_model_duration_seconds", AGENTS, "model"), "{{model}}"),
        ),
        chart(
            "Cost an hour",
            "The agents' own model calls. The judge's are on the evaluator's dashboard.",
            "currencyUSD",
            query(f"3600 * {rate(COST, AGENTS, 'model')}", "{{model}}"),
            span=8,
        ),
        chart(
            "Cost of 1,000 invocations",
            "It rises with longer prompts, more steps or a dearer model.",
            "currencyUSD",
            query(each, AGENT_LEGEND),
            span=8,
        ),
        chart(
            "Calls with no price",
            "They are missing from the costs. Add the model under `prices` in the config.",
            "opm",
            query(f"60 * {rate('harnest_unpriced_calls_total', AGENTS, 'model')}", "{{model}}"),
            span=8,
        ),
    ):
        board.with_panel(panel)

"""Can the evaluator's numbers be trusted just now?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row

from deploy.grafana.source import parts
from deploy.grafana.source.parts import chart, figure, quantile, query, rate

JOB = 'job=~"$job"'
_NEEDS_ONE = (None, "red"), (1, "green")


def dashboard() -> Dashboard:
    board = parts.board(
        "harnest-health", "Evaluator health", "Whether the evaluator sees and scores all it should.", JOB
    )
    board.with_variable(parts.choice("job", "harnest_build_info", "job"))
    for add_section in (_figures, _intake, _queues, _judge, _losses):
        add_section(board)
    return board


def _figures(board: Dashboard) -> None:
    for title, description, unit, function, series in (
        ("Replicas", "That Prometheus can scrape.", "none", "count", "build_info"),
        ("Totals are served", "If not, no alert about an agent can fire.", "bool_yes_no", "max", "export_leader"),
        ("Store is reachable", "From every replica.", "bool_yes_no", "min", "store_up"),
        ("Config is current", "No replica refused a reload.", "bool_yes_no", "min", "config_last_reload_successful"),
    ):
        panel = figure(title, description, unit, f"{function}(harnest_{series}{{{JOB}}})", *_NEEDS_ONE)
        board.with_panel(panel.no_value("No replica answers"))


def _intake(board: Dashboard) -> None:
    board.with_row(Row("Intake"))
    for panel in (
        chart(
            "Received",
            "Spans and log records that were stored and acknowledged.",
            "cps",
            query(rate("harnest_received_items_total", JOB, "signal"), "{{signal}}"),
            span=8,
        ),
        chart(
            "Refused",
            "Whole requests, and single items of a request that was otherwise taken.",
            "cps",
            query(rate("harnest_refused_requests_total", JOB, "reason"), "requests: {{reason}}"),
            query(rate("harnest_rejected_items_total", JOB, "reason"), "items: {{reason}}"),
            span=8,
        ),
        chart(
            "Time to acknowledge",
            "The 99th percentile, commit included. Senders give up after 5 to 10 s.",
            "s",
            query(quantile(0.99, "harnest_acknowledgement_duration_seconds", JOB, "instance"), "{{instance}}"),
            span=8,
        ),
    ):
        board.with_panel(panel)


def _queues(board: Dashboard) -> None:
    board.with_row(Row("Queues"))
    for title, description, unit, series in (
        ("Waiting", "Traces to assemble, jobs for the judge, and items to forward.", "short", "items"),
        ("Oldest", "How long the oldest in each queue has waited.", "s", "age_seconds"),
    ):
        values = query(f"max by (queue) (harnest_backlog_{series}{{{JOB}}})", "{{queue}}")
        board.with_panel(chart(title, description, unit, values, span=8))
    board.with_panel(
        chart(
            "Late spans",
            "They came after their invocation was counted. If this stays up, raise `assembly.quiet_seconds`.",
            "opm",
            query(f"60 * {rate('harnest_span_lateness_seconds_count', JOB, 'job')}", "{{job}}"),
            span=8,
        )
    )


def _judge(board: Dashboard) -> None:
    board.with_row(Row("Judge"))
    for panel in (
        chart(
            "Judge calls",
            "Attempts a minute, retries included.",
            "opm",
            query(f"60 * {rate('harnest_judge_calls_total', JOB, 'model, status')}", "{{model}} {{status}}"),
        ),
        chart(
            "Judge duration",
            "The 95th percentile of one call.",
            "s",
            query(quantile(0.95, "harnest_judge_duration_seconds", JOB, "model"), "{{model}}"),
        ),
        chart(
            "Judge cost an hour",
            "Of the calls that have a price.",
            "currencyUSD",
            query(f"3600 * {rate('harnest_judge_cost_usd_total', JOB, 'model')}", "{{model}}"),
        ),
        chart(
            "Budget used",
            "Of this UTC day or hour. A well-spent budget nears 100% as its period ends.",
            "percentunit",
            query(f"max by (budget, unit) (harnest_budget_used_ratio{{{JOB}}})", "{{budget}} {{unit}}"),
        ).axis_soft_max(1),
    ):
        board.with_panel(panel)


def _losses(board: Dashboard) -> None:
    board.with_row(Row("Forwarding and faults"))
    for panel in (
        chart(
            "Forwarded",
            "What left the outbox. Whatever was not delivered is missing from the trace backend.",
            "cps",
            query(rate("harnest_forwarded_items_total", JOB, "signal, outcome"), "{{signal}} {{outcome}}"),
        ),
        chart(
            "Faults",
            "All of these should stay at zero.",
            "opm",
            query(f"60 * {rate('harnest_worker_restarts_total', JOB, 'worker')}", "{{worker}} restarted"),
            query(f"60 * {rate('harnest_traces_set_aside_total', JOB, 'job')}", "traces set aside"),
            query(f"60 * {rate('harnest_label_overflow_total', JOB, 'label')}", "{{label}} counted as other"),
        ),
    ):
        board.with_panel(panel)

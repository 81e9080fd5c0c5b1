"""A comparison's figures as people read them, in a terminal or on a page."""

from harnest_otel.analysis.compare.criteria import CriterionComparison
from harnest_otel.model.drift import COST, DURATION


def figure(metric: str, value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.3g} s" if metric == DURATION else f"${value:.3g}" if metric == COST else f"{value:.1%}"


def difference(compared: CriterionComparison) -> str:
    if compared.interval is None:
        return "–"
    low, high = compared.interval
    if compared.metric in (DURATION, COST):
        return f"{low:+.3g} to {high:+.3g} {'s' if compared.metric == DURATION else 'USD'}"
    return f"{100 * low:+.1f} to {100 * high:+.1f} points"

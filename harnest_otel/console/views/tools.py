"""Each tool's calls, failures and time, worked out from counts."""

from dataclasses import dataclass

from harnest_otel.model.tally import Counts, Family


@dataclass(slots=True, kw_only=True)
class ToolFigures:
    """The times are of the calls that have a span of their own."""

    name: str
    calls: int
    failed: int
    mean_seconds: float | None
    total_seconds: float | None


def tool_figures(counts: Counts) -> list[ToolFigures]:
    """Those that fail most come first."""
    found = []
    for name in {row.labels[0] for row in counts.of(Family.TOOL)}:
        calls = {row.labels[1]: row.values[0] for row in counts.of(Family.TOOL) if row.labels[0] == name}
        timed = counts.series.get((Family.TOOL_TIME, (name,)))
        seconds, measured = timed.values if timed else (0.0, 0.0)
        found.append(
            ToolFigures(
                name=name,
                calls=round(sum(calls.values())),
                failed=round(calls.get("failed", 0)),
                mean_seconds=seconds / measured if measured else None,
                total_seconds=seconds if measured else None,
            )
        )
    return sorted((each for each in found if each.calls), key=lambda each: (-each.failed, -each.calls, each.name))

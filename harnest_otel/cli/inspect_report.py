"""`inspect`'s tables."""

from collections.abc import Iterable, Iterator, Mapping

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from harnest_otel.cli.json_lines import started
from harnest_otel.cli.terminal import counted, plain, table
from harnest_otel.model import Invocation, Lack, ToolCall
from harnest_otel.model.cures import RAISE_LIMITS
from harnest_otel.pipeline.plan.gaps import EXAMPLES, WHAT_IS_BLOCKED, ServiceSurvey

_STATUS_STYLES = {"ok": "green", "failed": "red", "incomplete": "yellow"}
_ALL_CRITERIA = "every criterion but a few screens"
_LISTED_TOOLS = 12
_LISTED_SERVICES = 100


def print_invocations(out: Console, invocations: Iterable[Invocation]) -> None:
    listing = table(
        Column("Invocation", max_width=28),
        Column("What happened", ratio=1),
        Column("Usage", justify="right", no_wrap=True),
        lines=True,
    )
    for invocation in invocations:
        listing.add_row(_identity(invocation), exchange(invocation), _usage(invocation))
    if listing.rows:
        out.print(listing, "")


def _identity(invocation: Invocation) -> Text:
    lines = [
        plain(invocation.agent, 60, "bold"),
        Text(f"{started(invocation):%Y-%m-%d %H:%M:%S}"),
        Text(invocation.status, _STATUS_STYLES[invocation.status]),
    ]
    return Text("\n").join(lines)


def exchange(invocation: Invocation) -> Table:
    """The question, the tools and the answer."""
    unrecorded = Text("not recorded", "dim italic")
    answer = Text("none", "dim italic") if invocation.user_text else unrecorded
    grid = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    grid.add_row("Trace", Text(invocation.trace_id, "dim"))
    grid.add_row("User", plain(invocation.user_text) if invocation.user_text else unrecorded)
    if invocation.tool_calls:
        grid.add_row("Tools", _tools(invocation.tool_calls))
    grid.add_row("Answer", plain(invocation.final_response) if invocation.final_response else answer)
    if invocation.error:
        grid.add_row("Error", plain(invocation.error, style="red"))
    for doubt in invocation.doubts:
        grid.add_row("Doubt", Text(doubt.partition(". ")[0] + ".", "yellow"))
    return grid


def _tools(calls: list[ToolCall]) -> Text:
    names = [
        plain(call.name, 60, "cyan") + Text(" (failed)" if call.failed else "", "red") for call in calls[:_LISTED_TOOLS]
    ]
    if len(calls) > _LISTED_TOOLS:
        names.append(Text(f"and {len(calls) - _LISTED_TOOLS:,} more"))
    return Text(", ").join(names)


def _usage(invocation: Invocation) -> str:
    lines = [f"{invocation.duration_seconds:,.2f} s"]
    tokens = {"in": invocation.input_tokens, "out": invocation.output_tokens}
    lines += [f"{count:,} {direction}" for direction, count in tokens.items() if count is not None]
    if invocation.cost_usd is not None:
        lines.append(f"${invocation.cost_usd:,.6f}")
    return "\n".join(lines)


def print_services(out: Console, services: Mapping[str, ServiceSurvey]) -> None:
    for name in sorted(services)[:_LISTED_SERVICES]:
        service = services[name]
        out.print(
            Text.assemble("Service ", plain(name, style="bold"), f": {counted(service.invocations, 'invocation')}")
        )
        for label, text, style in _findings(service):
            # Left to the terminal to wrap, so that a setting can be copied whole.
            out.print(Text.assemble((f"  {label:<8} ", "dim"), plain(text, 1000, style)), soft_wrap=True)
        out.print()
    if len(services) > _LISTED_SERVICES:
        out.print(f"And {counted(len(services) - _LISTED_SERVICES, 'more service')}.\n")


def _findings(service: ServiceSurvey) -> Iterator[tuple[str, str, str]]:
    def lacks(what: str, count: int) -> tuple[str, str, str]:
        return "Lacks", f"{what}, in {count:,} of {service.invocations:,}", "yellow"

    yield "Uses", ", ".join(sorted(service.instrumentation)) or "unnamed instrumentation", ""
    for gap, count in sorted(service.gaps.items(), key=lambda pair: list(Lack).index(pair[0].lacks)):
        yield lacks(gap.lacks.replace("_", " "), count)
        yield "  blocks", _blocked(gap.lacks, service.criteria(gap)), ""
        yield "  cure", gap.cure, "bold"
    if service.truncated:
        yield lacks("text that the sender's limits cut", service.truncated)
        yield "  blocks", "every criterion that compares an answer with its evidence or with a golden", ""
        yield "  cure", RAISE_LIMITS, "bold"
    if service.incomplete:
        yield lacks("spans that belong to the invocation", service.incomplete)
        yield "  blocks", _ALL_CRITERIA, ""
        yield "  cure", "Give all the files that hold the trace, and flush the exporter before the agent exits.", "bold"
    if service.unpriced_models:
        yield "Lacks", f"a price for {', '.join(sorted(service.unpriced_models))}", "yellow"
        yield "  blocks", "cost", ""
        yield "  cure", "Add the model under `prices` in a config, and pass it with --config.", "bold"
    if not (service.gaps or service.truncated or service.incomplete or service.unpriced_models):
        yield "Lacks", "nothing", "green"


def _blocked(lack: Lack, criteria: Mapping[str, bool | None]) -> str:
    if lack is Lack.MARKED_THOUGHTS:
        return "nothing, but criteria may be given a thought or only a part of the answer"
    if lack not in WHAT_IS_BLOCKED:
        return _ALL_CRITERIA
    if not criteria:
        return f"{WHAT_IS_BLOCKED[lack]}, such as {', '.join(EXAMPLES[lack])}"
    certain = ", ".join(name for name, blocked in criteria.items() if blocked)
    unknown = ", ".join(name for name, blocked in criteria.items() if blocked is None)
    named = "; ".join(filter(None, [certain, unknown and f"perhaps {unknown} (`check` lists what each needs)"]))
    return f"{WHAT_IS_BLOCKED[lack]}. In this config: {named or 'none'}"

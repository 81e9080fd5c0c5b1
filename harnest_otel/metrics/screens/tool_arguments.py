"""Tool arguments against the schema that the agent declared to its model."""

from harnest_otel.metrics.screens.schema_check import SchemaCheck, TooMuchWork
from harnest_otel.metrics.screens.screen import MAX_VERDICTS, Screen, shortened
from harnest_otel.model import (
    Backend,
    Category,
    Evaluation,
    Invocation,
    MetricInfo,
    Need,
    Reason,
    Score,
    Skip,
    ToolCall,
    Verdict,
)


def _is_checkable(call: ToolCall, truncated: bool) -> bool:
    """Some instrumentations record a tool's only argument bare. Broken JSON is the model's fault, unless it was cut."""
    if isinstance(call.args, str):
        return call.args.startswith("{") and not call.args.startswith("{'") and not truncated
    return isinstance(call.args, dict)


def _score(invocation: Invocation) -> Evaluation:
    own = {
        (agent.name, tool.name): tool.parameters
        for agent in invocation.agents
        for tool in agent.tools
        if tool.parameters is not None
    }
    by_name = {name: schema for (_, name), schema in reversed(own.items())}
    declared = [call for call in invocation.tool_calls if call.name in by_name]
    if not declared:
        return Skip(Reason.NO_TOOL_SCHEMA, "The trace declares no schema for the tools that ran.")
    calls = [call for call in declared if _is_checkable(call, invocation.truncated)]
    if not calls:
        reason = Reason.TRUNCATED if invocation.truncated else Reason.NO_CONTENT
        return Skip(reason, "The trace does not hold the arguments as the model gave them.")
    check = SchemaCheck()
    try:
        verdicts = [
            Verdict(kind="finding", subject=shortened(call.name), passed=False, label="arguments", rationale=problem)
            for call in calls
            if (problem := check.problem(call.args, own.get((call.agent or "", call.name), by_name[call.name])))
        ]
    except TooMuchWork:
        return Skip(Reason.TOO_LONG, "The arguments or their schema are too large or too deep to check.")
    if not verdicts:
        return Score(1.0)
    shown = tuple(dict.fromkeys(verdicts))[:MAX_VERDICTS]
    listed = "; ".join(f"{verdict.subject}: {verdict.rationale}" for verdict in shown)
    return Score(1 - len(verdicts) / len(calls), f"{len(verdicts)} of {len(calls)} tool calls: {listed}.", shown)


SCREEN = Screen(
    MetricInfo(
        name="tool_arguments",
        source="screen",
        description="The share of tool calls whose arguments fit the tool's declared schema.",
        needs=(Need.TOOL_CALLS, Need.TOOL_ARGUMENTS),
        backend=Backend.SCREEN,
        category=Category.OPERATIONAL,
        default_threshold=1.0,
    ),
    _score,
)

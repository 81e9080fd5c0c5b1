"""A run as an invocation, with what the service needs in order to know when it is final."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from operator import attrgetter, methodcaller

from harnest_otel.model import Invocation, Lack, ModelCall, Span
from harnest_otel.rebuild.calls import Call
from harnest_otel.rebuild.dialogue import read_agents, read_context, read_request, read_responses, read_resumed_steps
from harnest_otel.rebuild.doubts import find_doubts, may_lack_steps
from harnest_otel.rebuild.gaps import find_gaps, lost_text
from harnest_otel.rebuild.labels import read_labels
from harnest_otel.rebuild.links import requested_ids, returned_ids
from harnest_otel.rebuild.prices import PriceBook, service_tier
from harnest_otel.rebuild.runs import MAX_OUTER_STEPS, Run, outer_steps
from harnest_otel.rebuild.step import AGENT, CHAIN, RETRIEVAL, TOOL, Step
from harnest_otel.rebuild.trajectory import read_trajectory
from harnest_otel.rebuild.tree import Node
from harnest_otel.rebuild.values import as_name

_agent_of, _instrumentation_of = attrgetter("agent"), attrgetter("instrumentation")
_MISSING_RECORDS = (Lack.RECORD_OF_A_MODEL_CALL, Lack.RECORD_OF_A_TOOL_CALL)
_ask_conversation, _ask_user = methodcaller("conversation_id"), methodcaller("user_id")


@dataclass(slots=True)
class RebuiltRun:
    invocation: Invocation
    spans: list[Span]
    """Every GenAI span that belongs to it, duplicates from other traces too."""
    waiting: bool
    """More is expected: a missing ancestor, the answer to a tool call, or the call that a tool result answers."""
    lone: bool
    """Made of model calls with no agent span, so it may yet turn out to repeat another trace's calls."""
    awaits_tool: bool = False
    """The span above its steps has not ended, and a tool that it asked for has not either."""
    may_lack_steps: bool = False


def rebuild_run(run: Run, prices: PriceBook) -> Generator[None, None, RebuiltRun]:
    """Pauses between its stages, for `rebuild_each`."""
    nodes = run.branches[0].nodes if len(run.branches) == 1 else [node for each in run.branches for node in each.nodes]
    steps, tools, retrievals = [], [], []
    for node in nodes:
        steps.append(step := node.step)
        if step.role is TOOL:
            tools.append(node)
        elif step.role is RETRIEVAL:
            retrievals.append(node)
    lone = run.head is None and not any(step.role is AGENT or step.role is CHAIN for step in steps)
    outer = outer_steps(run.head) if run.head else []
    # The calls that speak to the user, as opposed to those made inside a tool.
    own = run.head and (run.head, *run.resumed)
    spoken = [call for call in run.calls if call.node.tool is None and (not own or call.branch in own)] or run.calls

    invocation = _identified(run, nodes, outer)
    yield
    invocation.model_calls = [_finished(call, invocation.agent, prices) for call in run.calls]
    invocation.error = _failure(outer, nodes, spoken)
    invocation.failed = invocation.error is not None
    invocation.complete = not (run.broken or (lone and _is_loose(spoken)) or _is_hollow(outer, steps, run))
    yield
    read_request(invocation, outer, spoken)
    yield
    read_responses(invocation, outer_steps(run.resumed[-1]) if run.resumed else outer, spoken)
    yield
    has_ended = invocation.failed or invocation.final_response is not None or any(map(Step.has_paused, steps))
    invocation.tool_calls, lost_tool = yield from read_trajectory(tools, run.calls, run.head is None, has_ended)
    for tool in invocation.tool_calls:
        tool.agent = tool.agent or invocation.agent
    yield
    read_context(invocation, retrievals, spoken)
    read_agents(invocation, nodes, run.calls)
    evidence = [node.step for node in tools + retrievals]
    if invocation.user_text is None or invocation.final_response is None:
        evidence += outer
    invocation.truncated |= lost_text(invocation, run.calls, evidence)
    yield
    above = run.branches[0].above
    invocation.attributes = read_labels(steps[0].span.resource, outer or steps[:1], (*above, *steps))
    yield
    invocation.instrumentation = list(dict.fromkeys(map(_instrumentation_of, steps)))
    invocation.gaps = find_gaps(invocation, run.calls, (outer or steps)[-1], tools[0].step if tools else None)

    may_be_nested = run.may_be_nested or (run.head is not None and run.head.orphan and not run.head.top.starts_turn)
    waiting = may_be_nested or not invocation.complete
    # Missing spans would explain any doubt, and are reported by themselves.
    if invocation.complete and (doubts := find_doubts(invocation, run, outer, spoken, lost_tool)):
        invocation.gaps += doubts
        invocation.complete = all(doubt.lacks is Lack.MATCHING_TOKEN_TOTAL for doubt in doubts)
        waiting |= any(doubt.lacks in _MISSING_RECORDS for doubt in doubts)
    spans = [step.span for step in steps]
    if spoken and not waiting:
        read_resumed_steps(invocation, spoken[0])
    return RebuiltRun(
        invocation, spans, waiting, lone, _awaits_tool(run, tools), may_lack_steps(invocation, run, spoken)
    )


def _identified(run: Run, nodes: list[Node], outer: list[Step]) -> Invocation:
    branch = run.branches[0]
    span, resource = branch.top.span, branch.top.span.resource
    # An agent used as a tool often has a conversation of its own.
    own_steps = [node.step for node in nodes if node.tool is None]
    named = next(filter(None, map(_agent_of, own_steps)), branch.nodes[0].agent)
    ends = (run.resumed or [branch]) if outer else run.branches
    return Invocation(
        trace_id=span.trace_id,
        span_id=span.span_id,
        service=branch.service,
        agent=named or branch.service,
        start_ns=span.start_ns if span.start_ns < span.end_ns else min(node.step.span.start_ns for node in nodes),
        end_ns=max([each.top.span.end_ns for each in ends]),
        environment=as_name(resource.get("deployment.environment.name") or resource.get("deployment.environment")),
        service_version=as_name(resource.get("service.version")),
        conversation_id=_first_answer([*own_steps, *branch.above[::-1]], _ask_conversation),
        user_id=_first_answer([*own_steps[:MAX_OUTER_STEPS], *branch.above[::-1]], _ask_user),
        trace_state=span.trace_state,
    )


def _first_answer(steps: list[Step], ask: Callable[[Step], str | None]) -> str | None:
    return next(filter(None, map(ask, steps)), None)


def _finished(call: Call, agent: str, prices: PriceBook) -> ModelCall:
    record = call.record
    record.agent = call.node.agent or agent
    record.text = call.reply.text if call.reply else None
    if len(call.steps) > 1:
        record.duplicate_span_ids = tuple(step.span.span_id for step in call.steps[1:])
    tier = service_tier([step.span.attributes for step in call.steps])
    record.cost_usd = prices.cost(record, tier)
    if record.cost_usd is None and (served := _first_answer(call.steps, lambda step: step.response_model())):
        # The name asked for may be a deployment's or a router's.
        record.model = record.model or served
        record.cost_usd = prices.cost(replace(record, model=served), tier)
    return record


def _failure(outer: list[Step], nodes: list[Node], spoken: list[Call]) -> str | None:
    """An error from which the run recovered is not a failure, and a failure does not always mark the head."""
    if outer and (error := outer[0].error()):
        return error
    last = spoken[-1].record if spoken else None
    agent = None
    for node in nodes:
        if node.step.role is AGENT and node.tool is None:
            agent = node.step
    error = agent.error() if agent and (last is None or agent.span.end_ns >= last.start_ns) else None
    if last and last.error and not last.text:
        error = error or last.error
    return None if error and any(_has_answered(step, error) for step in outer) else error


def _has_answered(step: Step, error: str) -> bool:
    """Words beside a tool call are no answer: a stream that failed leaves those of its last good step.

    Nor is the error's own message, which some frameworks return as the run's content.
    """
    reply = step.reply()
    return reply is not None and (reply.text or "") not in error and not reply.calls and not step.error()


def _awaits_tool(run: Run, tools: list[Node]) -> bool:
    """An agent's span among the steps is that of a nested run, which this tool or another may have started."""
    own = (call for call in reversed(run.calls) if not call.branch.is_head and call.node.tool is None)
    last = next(own, None) if run.broken and run.head is None else None
    if last is None or last.record.error or not last.asks_for_tools():
        return False
    ended = [node for node in tools if node.parent is None and node.step.span.start_ns >= last.record.start_ns]
    return len(ended) < max(1, len(last.reply.calls) if last.reply else 0)


def _is_loose(calls: list[Call]) -> bool:
    """Whether a bare loop lacks its start or its end."""
    if not calls:
        return False
    last = calls[-1]
    asks = bool(last.reply.calls) if last.reply else last.asks_for_tools()
    known = {call_id for call in calls if not call.record.error for call_id in requested_ids(call)}
    return (asks and not last.record.error) or not known.issuperset(returned_ids(calls[0]))


def _is_hollow(outer: list[Step], steps: list[Step], run: Run) -> bool:
    """A workflow span cannot be all there was to a turn that went well."""
    return len(steps) == len(outer) == 1 and outer[0].role is CHAIN and not run.calls and not outer[0].error()

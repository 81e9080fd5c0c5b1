"""Branches to runs: all the steps of one invocation, wherever they were sent."""

from itertools import chain
from operator import attrgetter

import msgspec

from harnest_otel.rebuild.calls import Call, merge_duplicates, restore_requests
from harnest_otel.rebuild.links import requested_ids, returned_ids, user_words
from harnest_otel.rebuild.step import AGENT, CHAIN, OTHER, TOOL, Step
from harnest_otel.rebuild.tree import Branch, Node, span_order
from harnest_otel.redact.placeholders import PLACEHOLDER

_CANDIDATES = 16
MAX_OUTER_STEPS = 6
_scope_of = attrgetter("node.step.span.scope")
_call_order = attrgetter("record.start_ns", "record.end_ns", "record.span_id")


class Run(msgspec.Struct, eq=False):
    head: Branch | None
    """The branch of its outermost agent span, if it has one."""
    branches: list[Branch]
    calls: list[Call] = msgspec.field(default_factory=list)
    broken: bool = False
    """A span between its steps, or above them, is missing."""
    may_be_nested: bool = False
    """It is whole, but the span above it has not arrived and may turn out to be an agent's."""
    several_questions: bool = False
    """It may hold more than one turn."""
    resumed: list[Branch] = msgspec.field(default_factory=list)
    """The branches of further agent spans that carry on the head's turn."""


def gather_runs(calls_by_branch: dict[Branch, list[Call]]) -> list[Run]:
    """Takes branches by start time."""
    calls = list(chain.from_iterable(calls_by_branch.values()))
    if len(calls_by_branch) > 1 or len(set(map(_scope_of, calls))) > 1:
        merge_duplicates(calls)
    run_of = _place(calls_by_branch)
    for call in calls:
        if call.absorbed_by is None:
            run_of[call.branch].calls.append(call)
    runs = list(dict.fromkeys(run_of.values()))
    for run in runs:
        run.calls.sort(key=_call_order)
        if len(run.calls) > 1 and not _has_tools(run):
            restore_requests(run.calls)
    if len(runs) > 1:
        runs = _without_proxies(_chain_loops(runs))
    return list(filter(_is_invocation, runs))


def _has_tools(run: Run) -> bool:
    for branch in run.branches:
        for node in branch.nodes:
            if node.step.role is TOOL:
                return True
    return False


def outer_steps(head: Branch) -> list[Step]:
    """The head's span, and those below it that wrap the whole run just as it does."""
    outer = head.nodes[:1]
    while len(outer) < MAX_OUTER_STEPS and (child := _only_child(outer[-1], head.nodes)):
        outer.append(child)
    return [node.step for node in outer]


def _only_child(parent: Node, nodes: list[Node]) -> Node | None:
    """The agent or chain that is all there is below `parent`."""
    found = None
    for node in nodes:
        if node.parent is parent and (role := node.step.role) is not OTHER:
            if found or not (role is AGENT or role is CHAIN):
                return None
            found = node
    return found


def _place(calls_by_branch: dict[Branch, list[Call]]) -> dict[Branch, Run]:
    run_of: dict[Branch, Run] = {}
    longest_head: dict[tuple[str, str], Branch] = {}
    pools: dict[tuple[str, str, str | None], Run] = {}
    copies = {}
    for branch, calls in calls_by_branch.items():
        span = branch.top.span
        place = span.trace_id, branch.service
        original = None if branch.is_head else _original(branch, calls)
        host = longest_head.get(place)
        if original:
            copies[branch] = original
            continue
        if host and branch.top.resumes:
            run = run_of[host]
            run.resumed.append(branch)
        elif host and _ran_inside(branch, host):
            run = run_of[host]
            run.broken |= branch.orphan and branch.root.parent_id != host.root.parent_id
        elif branch.is_head and not (branch.orphan and _is_nested(branch, pools.get((*place, None)), calls_by_branch)):
            run = Run(branch, [])
            if host is None or span.end_ns > host.top.span.end_ns:
                longest_head[place] = branch
        else:
            pool = (*place, None if branch.orphan else branch.root.span_id)
            run = pools.setdefault(pool, Run(None, [], broken=branch.orphan))
        run.branches.append(branch)
        run_of[branch] = run
    for branch, original in copies.items():
        run_of[branch] = run_of.get(original) or Run(None, [])
        run_of[branch].branches.append(branch)
    return run_of


def _original(branch: Branch, calls: list[Call]) -> Branch | None:
    """The other branch whose call this one only records again."""
    for call in calls:
        while call.absorbed_by:
            call = call.absorbed_by
        if call.branch is not branch:
            return call.branch
    return None


def _may_be_sub_agent(branch: Branch) -> bool:
    return branch.orphan and not branch.top.starts_turn


def _is_nested(branch: Branch, pool: Run | None, calls_by_branch: dict[Branch, list[Call]]) -> bool:
    """Whether an agent's span, whose parent is missing, belongs with the steps of an agent that has not ended.

    Even a span that covers a whole request does when the last of those steps waits for a tool, which then ran it.
    """
    if pool is None:
        return False
    latest = next(
        (calls[-1] for each in pool.branches[: -_CANDIDATES - 1 : -1] if (calls := calls_by_branch[each])), None
    )
    return not branch.top.starts_turn or (latest is not None and latest.asks_for_tools())


def _ran_inside(branch: Branch, host: Branch) -> bool:
    """Parents go missing, and some instrumentations do not pass their context on. Then only time places a step."""
    if branch.top.span.end_ns > host.top.span.end_ns:
        return False
    if branch.is_head:
        return _may_be_sub_agent(branch) and branch.root.parent_id != host.root.parent_id
    return branch.orphan or branch.root is host.root


def _chain_loops(runs: list[Run]) -> list[Run]:
    """Joins the runs of a bare model loop, in which each call brings the results of the tools the last asked for."""
    askers: dict[tuple[str, str], list[Run]] = {}
    kept = []
    for run in runs:
        if run.head is None and run.calls and run.calls[0].node.step.starts_turn is not False:
            service, opening = run.branches[0].service, run.calls[0]
            asked = (askers.get((service, call_id), []) for call_id in reversed(returned_ids(opening)))
            latest = (one for some in asked for one in reversed(some[-_CANDIDATES:]))
            earlier = next((one for one in latest if _continues(one.calls[-1], opening)), None)
            if earlier:
                earlier.branches += run.branches
                earlier.calls += run.calls
                earlier.broken |= run.broken
            for call_id in requested_ids(run.calls[-1]):
                askers.setdefault((service, call_id), []).append(earlier or run)
            if earlier:
                continue
        kept.append(run)
    return kept


def _continues(last: Call, call: Call) -> bool:
    """Ids such as `call_0` are not unique, so the two must also serve the same request."""
    if last.record.start_ns > call.record.start_ns:
        return False
    words = user_words(last), user_words(call)
    # The earlier call may have been masked while it waited.
    same_request = words[0] == words[1] or None in words or bool(PLACEHOLDER.search(words[0] or ""))
    is_retry = last.record.error is not None and returned_ids(last) == returned_ids(call)
    return same_request and (is_retry or not set(requested_ids(last)).isdisjoint(returned_ids(call)))


def _without_proxies(runs: list[Run]) -> list[Run]:
    """An empty agent span around another service's invocation is only the caller's view of it."""
    following: dict[str, Branch] = {}
    proxies = set()
    for run in sorted(runs, key=lambda run: span_order(run.branches[0].top.span), reverse=True):
        branch = run.branches[0]
        span = branch.top.span
        inner = following.get(span.trace_id)
        is_empty = run.head is not None and len(run.branches) == len(branch.nodes) == 1 and not run.calls
        if is_empty and inner and inner.service != branch.service and inner.top.span.start_ns <= span.end_ns:
            proxies.add(run)
        else:
            following[span.trace_id] = branch
    return [run for run in runs if run not in proxies]


def _is_invocation(run: Run) -> bool:
    """A prompt template, a retriever or a tool that ran by itself answered no one."""
    if run.calls:
        return True
    roles = {node.step.role for branch in run.branches for node in branch.nodes} - {OTHER}
    if run.head is None:
        return AGENT in roles or (run.broken and TOOL in roles)
    if run.head.top.may_be_idle and len(run.head.nodes) == len(run.branches) == 1:
        return False
    return AGENT in roles or TOOL in roles or run.head.top.starts_turn is True

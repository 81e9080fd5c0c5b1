"""The tools that ran, in the order in which the model asked for them."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Generator
from dataclasses import replace
from itertools import islice

import msgspec

from harnest_otel.model import ToolCall
from harnest_otel.rebuild.calls import Call
from harnest_otel.rebuild.tree import Node
from harnest_otel.rebuild.values import bounded, dumps, structured

_LOOKAHEAD = 32
_METHOD = re.compile(r"\w*Tool\w*\.\w+")
_HAND_OFFS = ("transfer_to", "handoff", "transfer_back")
_Sequence = tuple[Node | None, str | None]
"""Steps that follow one another: those of one agent, inside the same tool."""
_Levels = dict[Node | None, list[tuple[tuple[int, int, int], Node | None, ToolCall]]]
"""By the tool that they ran inside: each tool's place in the order, its span's node and the call."""


class _Request(msgspec.Struct, eq=False):
    asked: ToolCall
    call: Call
    position: int
    """Among its call's requests. Those that ran within the call count up to zero."""
    taken: bool = False


class _Requests:
    """What the models asked for, and the results that they were shown next."""

    def __init__(self, calls: list[Call]) -> None:
        self.all: list[_Request] = []
        self._sequences: dict[_Sequence, list[Call]] = {}
        self._by_id: dict[str, _Request] = {}
        self._by_name: dict[tuple[Call, str], deque[_Request]] = {}
        self._following: dict[Call, Call] = {}
        self._results: dict[Call, list[ToolCall | None]] = {}
        self._last = calls[-1] if calls else None
        for call in calls:
            sequence = self._sequences.setdefault((call.node.tool, call.node.agent), [])
            if sequence:
                self._following[sequence[-1]] = call
            sequence.append(call)
            for position, asked in enumerate((*call.ran, *call.reply.calls) if call.reply else (), -len(call.ran)):
                request = _Request(asked, call, position)
                self.all.append(request)
                if asked.call_id and self._by_id.setdefault(asked.call_id, request) is not request:
                    # An id that comes twice identifies nothing.
                    self._by_id[asked.call_id] = _Request(asked, call, position, taken=True)

    def take(self, node: Node, tool: ToolCall) -> _Request | None:
        request = self._by_id.get(tool.call_id or "")
        if request is None or request.taken:
            request = self._by_time_and_name(node, tool)
        if request:
            request.taken = True
        return request

    def result(self, request: _Request) -> ToolCall | None:
        call = request.call
        if request.position < 0:
            return request.asked
        if call not in self._results:
            following = self._following.get(call)
            self._results[call] = _shown_results(call, following) if following else []
        results = self._results[call]
        return results[request.position] if results else None

    def is_lost(self, request: _Request, has_ended: bool) -> bool:
        """Whether a request that has no span and no result should have had one.

        A hand-off has neither, and nor has a run's last request when it is a structured answer or a pause.
        """
        if request.asked.name.lower().startswith(_HAND_OFFS):
            return False
        return request.call in self._following or (request.call is self._last and not has_ended)

    def _by_time_and_name(self, node: Node, tool: ToolCall) -> _Request | None:
        sequence = self._sequences.get((node.tool, node.agent), [])
        index = bisect_right(sequence, node.step.span.start_ns, key=lambda call: call.record.start_ns)
        if not index or not self.all:
            return None
        if not self._by_name:
            for request in self.all:
                self._by_name.setdefault((request.call, request.asked.name), deque()).append(request)
        asker = sequence[index - 1]
        if (asker, tool.name) not in self._by_name and asker.reply and _METHOD.fullmatch(tool.name):
            # The span is named for the method that ran the tool, so only its arguments tell which that was.
            candidates = (asked for asked in asker.reply.calls[:_LOOKAHEAD] if _same_arguments(asked, tool))
            tool.name = next((asked.name for asked in candidates), tool.name)
        waiting = self._by_name.get((asker, tool.name), deque())
        while waiting and waiting[0].taken:
            waiting.popleft()
        free = [request for request in islice(waiting, _LOOKAHEAD) if not request.taken]
        return next((request for request in free if _same_arguments(request.asked, tool)), free[0] if free else None)


def read_trajectory(
    tool_nodes: list[Node], calls: list[Call], lone: bool, has_ended: bool
) -> Generator[None, None, tuple[list[ToolCall], bool]]:
    """Also returns whether a tool was asked for and never seen. A run `has_ended` if it answered, failed or paused."""
    if not tool_nodes and not any(call.reply and (call.reply.calls or call.ran) for call in calls):
        return [], False
    recorded = _distinct(tool_nodes)
    yield
    requests = _Requests(calls)
    inside, unmatched = _from_spans(recorded, requests)
    lost = 0
    for number, request in enumerate(requests.all, len(tool_nodes)):
        if request.taken:
            continue
        shown = requests.result(request)
        # A span that matches no request may be this one's, under another name.
        if (shown and not unmatched) or (lone and not tool_nodes):
            tool = replace(request.asked, agent=request.call.node.agent, asked_ns=request.call.record.start_ns)
            if shown:
                tool.result, tool.error = shown.result, shown.error
            order = request.call.record.start_ns, request.position, number
            inside.setdefault(request.call.node.tool, []).append((order, None, tool))
        else:
            lost += requests.is_lost(request, has_ended or lone)
    yield
    tools = _in_order(inside)
    for tool in tools:
        if tool.error is None and type(tool.result) is dict and tool.result.get("isError") is True:
            tool.error = dumps(tool.result.get("content"))[:1000]  # How an MCP server reports a failure.
        tool.args, tool.result = bounded(tool.args), bounded(tool.result)
    return tools, lost > unmatched


def _from_spans(recorded: dict[Node, ToolCall], requests: _Requests) -> tuple[_Levels, int]:
    """Also returns how many spans match no request."""
    inside: _Levels = {}
    unmatched = 0
    for number, (node, tool) in enumerate(recorded.items()):
        span = node.step.span
        tool.error = tool.error or node.step.error()
        tool.agent, tool.span_id, tool.start_ns, tool.end_ns = node.agent, span.span_id, span.start_ns, span.end_ns
        order = span.start_ns, 0, number
        if request := requests.take(node, tool):
            order = request.call.record.start_ns, request.position, number
            tool.call_id = tool.call_id or request.asked.call_id
            asked = request.asked
            if asked.args is not None and (node.step.cut or _is_bare_value(asked, tool) or _wraps(asked, tool)):
                tool.args = asked.args
            if tool.result is None and (shown := requests.result(request) or request.asked):
                tool.result, tool.error = shown.result, tool.error or shown.error
        else:
            unmatched += 1
        inside.setdefault(node.tool, []).append((order, node, tool))
    return inside, unmatched


def _in_order(inside: _Levels) -> list[ToolCall]:
    """A tool is followed by the tools of the agent that it ran."""
    tools = []
    pending = sorted(inside.pop(None, ()), reverse=True)
    while pending:
        _, node, tool = pending.pop()
        tools.append(tool)
        if node in inside:
            pending += sorted(inside.pop(node), reverse=True)
    return tools + [tool for level in inside.values() for _, _, tool in sorted(level)]


def _distinct(nodes: list[Node]) -> dict[Node, ToolCall]:
    """Leaves out a second instrumentation's record of a call, which lies inside the first or has its id.

    A span with no tool's name is a phase of the call around it.
    """
    tools = {node: node.step.tool_call() for node in nodes}
    recorded: dict[tuple[str, str | None], Node] = {}
    for node, tool in list(tools.items()) if len(tools) > 1 else ():
        original = recorded.setdefault((tool.name, tool.call_id), node) if tool.call_id else node
        if node.parent in tools and tool.name in (tools[node.parent].name, ""):
            original = node.parent
        elif original.step.span.scope == node.step.span.scope or original not in tools:
            continue
        kept = tools[original]
        kept.args = tool.args if kept.args is None else kept.args
        kept.result = tool.result if kept.result is None else kept.result
        kept.error = kept.error or tool.error
        del tools[node]
    return {node: tool for node, tool in tools.items() if tool.name}


def _shown_results(call: Call, following: Call) -> list[ToolCall | None]:
    """For each tool that `call` asked for, its result at the end of the next prompt."""
    results: list[ToolCall] = []
    prompt = following.prompt()
    asked = [request.call_id for request in call.reply.calls] if call.reply else []
    unseen = len(asked)
    for message in reversed(prompt if not following.prompt_lost else []):
        if message.role == "assistant":
            # Some frameworks replay each of several requests in a message of its own, before its result.
            unseen -= len(message.calls)
            if unseen <= 0 or not message.calls:
                break
        results += reversed(message.results)
    results.reverse()
    by_id = {result.call_id: result for result in results if result.call_id}
    if len(results) == len(asked) and (len(by_id) != len(asked) or by_id.keys() != set(asked)):
        return list(results)  # Gemini has no ids, and those that ADK makes up differ between call and result.
    return [by_id.get(call_id or "") for call_id in asked]


def _is_bare_value(asked: ToolCall, tool: ToolCall) -> bool:
    """Whether the span has lost the arguments' names. A single argument's value can itself be an object."""
    if type(tool.args) is not dict:
        return True
    if type(asked.args) is not dict or len(asked.args) != 1 or asked.args.keys() == tool.args.keys():
        return False
    return dumps(structured(*asked.args.values())) == dumps(tool.args)


def _wraps(asked: ToolCall, tool: ToolCall) -> bool:
    """Whether the span has the arguments of the method that ran the tool, one of which holds the tool's own."""
    if type(tool.args) is not dict or type(asked.args) is not dict or asked.args.keys() <= tool.args.keys():
        return False
    return dumps(asked.args) in (dumps(structured(value)) for value in islice(tool.args.values(), _LOOKAHEAD))


def _same_arguments(asked: ToolCall, tool: ToolCall) -> bool:
    """Some spans hold only the value of a tool's single argument."""
    if type(asked.args) is dict and _is_bare_value(asked, tool):
        return [dumps(structured(value)) for value in asked.args.values()] == [dumps(tool.args)]
    if _wraps(asked, tool):
        return True
    return dumps(asked.args) == dumps(tool.args) or (len(dumps(tool.args)) < 1000 and asked.args == tool.args)

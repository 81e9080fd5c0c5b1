"""Keys by which a trace finds the other traces of its invocation."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b

from harnest_otel.model import ToolCall
from harnest_otel.rebuild.calls import Call, reply_signature, usage_signature
from harnest_otel.rebuild.messages import last_user_index
from harnest_otel.rebuild.step import AGENT, CHAIN
from harnest_otel.rebuild.tree import Branch
from harnest_otel.rebuild.values import dumps

_MAX_RETURNED_IDS = 64
# Local model servers give ids such as `call_0`, which alone would link all their traces to one another.
_UNIQUE_ID_LENGTH = 16

# A key's first letter says who offers it.
_AGENT_CALL, _LONE_CALL, _TOOL_REQUEST, _TOOL_RESULT = "a", "l", "q", "r"

# A key also names a window of time, so that a value which recurs links only the traces that are close together.
_SAME_OUTCOME_SECONDS = 2
_SAME_RESPONSE_SECONDS = 60
_SHORT_CALL_ID_SECONDS = 3600
_UNIQUE_CALL_ID_SECONDS = 86400


@dataclass(slots=True)
class Links:
    """Trace A is rebuilt together with B when `A.seeks` meets `B.offers`. If A finds B, then B finds A."""

    offers: set[str] = field(default_factory=set)
    seeks: set[str] = field(default_factory=set)

    def add(self, call: Call, value: str, windows: Iterable[int], offer: str, *seek: str) -> None:
        for window in windows:
            digest = blake2b(f"{call.branch.service}\0{window} {value}".encode(), digest_size=10).hexdigest()
            self.offers.add(offer + digest)
            self.seeks.update([side + digest for side in seek])


def is_loop_key(key: str) -> bool:
    """Whether the key joins the calls of a bare loop. Any other key joins two records of one call."""
    return key[0] in (_TOOL_REQUEST, _TOOL_RESULT)


def is_agent_key(key: str) -> bool:
    return key[0] == _AGENT_CALL


def link_traces(calls_by_branch: dict[Branch, list[Call]]) -> dict[str, Links]:
    """Returns the keys of each trace that has a GenAI span."""
    with_agents = {branch.top.span.trace_id for branch in calls_by_branch if branch.top.role in (AGENT, CHAIN)}
    links: dict[str, Links] = {}
    for branch, calls in calls_by_branch.items():
        trace_id = branch.top.span.trace_id
        own = links.setdefault(trace_id, Links())
        for call in calls:
            in_agent = trace_id in with_agents or call.node.step.starts_turn is False
            (_link_agent_call if in_agent else _link_lone_call)(own, call)
    return links


def requested_ids(call: Call) -> list[str]:
    """The tool calls that the next model call is expected to answer. After a failure, that is the same ones again."""
    if call.record.error:
        return returned_ids(call)
    requests = call.reply.calls if call.reply else []
    if call.node.step.may_drop_call_ids:
        return [request.call_id or _stand_in(request) for request in requests]
    return [request.call_id for request in requests if request.call_id]


def returned_ids(call: Call) -> list[str]:
    """The tool calls of this turn whose results the model was shown."""
    prompt = call.prompt()
    turn = prompt[last_user_index(prompt) + 1 :]
    shown = [result for message in turn for result in message.results]
    if shown and not any(result.call_id for result in shown):
        # Semantic Kernel keeps the ids only on the requests that it replays.
        shown = [request for message in turn for request in message.calls]
    ids = [each.call_id for each in shown if each.call_id]
    if shown and call.node.step.may_drop_call_ids:
        ids += map(_stand_in, next((message.calls for message in reversed(turn) if message.calls), []))
    return ids[-_MAX_RETURNED_IDS:]


def user_words(call: Call) -> str | None:
    prompt = call.prompt()
    index = last_user_index(prompt)
    return prompt[index].text if index >= 0 and not call.prompt_lost else None


def _stand_in(request: ToolCall) -> str:
    """It is shorter than a unique id, so it joins only calls that also have the same question."""
    return blake2b(dumps([request.name, request.args]).encode(), digest_size=6).hexdigest()


def _link_agent_call(links: Links, call: Call) -> None:
    record = call.record
    if record.response_id and len(record.response_id) >= _UNIQUE_ID_LENGTH:
        links.add(call, record.response_id, [_window(call, _SAME_RESPONSE_SECONDS)], _AGENT_CALL, _LONE_CALL)
    elif record.response_id or (call.node.step.detached and len(call.steps) == 1):
        # A streamed or failed call has no response id here. Its copy ends just before it, with the same outcome.
        signature = record.response_id or usage_signature(record) or reply_signature(call.reply) or "failed"
        links.add(call, signature, [_window(call, _SAME_OUTCOME_SECONDS)], _AGENT_CALL, _LONE_CALL)


def _link_lone_call(links: Links, call: Call) -> None:
    record = call.record
    signatures = [usage_signature(record), reply_signature(call.reply), record.error and "failed"]
    if record.response_id and len(record.response_id) >= _UNIQUE_ID_LENGTH:
        # The other record may end before this one or after it.
        window = _window(call, _SAME_RESPONSE_SECONDS, shift=-0.5)
        links.add(call, record.response_id, [window, window + 1], _LONE_CALL, _AGENT_CALL, _LONE_CALL)
    else:
        signatures.append(record.response_id)
    window = _window(call, _SAME_OUTCOME_SECONDS)
    for signature in filter(None, signatures):
        links.add(call, signature, [window, window + 1], _LONE_CALL, _AGENT_CALL)
    for call_id in requested_ids(call):
        value, window = _loop_value(call, call_id)
        links.add(call, value, [window], _TOOL_REQUEST, _TOOL_RESULT)
    for call_id in returned_ids(call):
        value, window = _loop_value(call, call_id)
        links.add(call, value, [window - 1, window], _TOOL_RESULT, _TOOL_REQUEST)


def _loop_value(call: Call, call_id: str) -> tuple[str, int]:
    if len(call_id) >= _UNIQUE_ID_LENGTH:
        return call_id, _window(call, _UNIQUE_CALL_ID_SECONDS)
    return f"{call_id} {(user_words(call) or '')[-200:]}", _window(call, _SHORT_CALL_ID_SECONDS)


def _window(call: Call, seconds: int, shift: float = 0.0) -> int:
    return int((call.record.end_ns / 1e9 / seconds + shift) // 1)

"""Keys by which a trace finds the other traces of its invocation."""

from dataclasses import dataclass, field
from hashlib import blake2b

from harnest_otel.rebuild.calls import Call, reply_signature, usage_signature
from harnest_otel.rebuild.messages import last_user_index
from harnest_otel.rebuild.step import AGENT, CHAIN
from harnest_otel.rebuild.tree import Branch

_MAX_RETURNED_IDS = 64
_WINDOW_NS = 2 * 10**9
# Local model servers give ids such as `call_0`, which alone would link all their traces to one another.
_UNIQUE_ID_LENGTH = 16


@dataclass(slots=True)
class Links:
    """Trace A is rebuilt together with B when `A.seeks` meets `B.offers`. If A finds B, then B finds A."""

    offers: set[str] = field(default_factory=set)
    seeks: set[str] = field(default_factory=set)

    def add(self, call: Call, value: str, offer: str, *seek: str) -> None:
        digest = blake2b(f"{call.branch.service}\0{value}".encode(), digest_size=10).hexdigest()
        self.offers.add(offer + digest)
        self.seeks.update(side + digest for side in seek)


def link_traces(calls_by_branch: dict[Branch, list[Call]]) -> dict[str, Links]:
    """A key's first letter says whose it is: (a)n agent's call, a (l)one call, a re(q)uest or a (r)esult."""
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
    return [request.call_id for request in call.reply.calls if request.call_id] if call.reply else []


def returned_ids(call: Call) -> list[str]:
    """The tool calls of this turn whose results the model was shown."""
    prompt = call.prompt()
    turn = prompt[last_user_index(prompt) + 1 :]
    return [result.call_id for message in turn for result in message.results if result.call_id][-_MAX_RETURNED_IDS:]


def user_words(call: Call) -> str | None:
    prompt = call.prompt()
    index = last_user_index(prompt)
    return prompt[index].text if index >= 0 and not call.prompt_lost else None


def _link_agent_call(links: Links, call: Call) -> None:
    record = call.record
    if record.response_id and len(record.response_id) >= _UNIQUE_ID_LENGTH:
        links.add(call, record.response_id, "a", "l")
    elif record.response_id or (call.node.step.detached and len(call.steps) == 1):
        # A streamed or failed call has no response id here. Its copy ends just before it, with the same outcome.
        signature = record.response_id or usage_signature(record) or reply_signature(call.reply) or "failed"
        links.add(call, f"{record.end_ns // _WINDOW_NS} {signature}", "a", "l")


def _link_lone_call(links: Links, call: Call) -> None:
    record = call.record
    signatures = [usage_signature(record), reply_signature(call.reply), record.error and "failed"]
    if record.response_id and len(record.response_id) >= _UNIQUE_ID_LENGTH:
        links.add(call, record.response_id, "l", "a", "l")
    else:
        signatures.append(record.response_id)
    window = record.end_ns // _WINDOW_NS
    for signature in filter(None, signatures):
        links.add(call, f"{window} {signature}", "l", "a")
        links.add(call, f"{window + 1} {signature}", "l", "a")
    for call_ids, offer, seek in ((requested_ids(call), "q", "r"), (returned_ids(call), "r", "q")):
        for call_id in call_ids:
            key = call_id if len(call_id) >= _UNIQUE_ID_LENGTH else f"{call_id} {(user_words(call) or '')[-200:]}"
            links.add(call, key, offer, seek)

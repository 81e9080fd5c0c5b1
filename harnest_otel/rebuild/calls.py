"""Model calls, each once, however many spans recorded it."""

from collections import deque
from collections.abc import Hashable, Iterator

from harnest_otel.model import ModelCall
from harnest_otel.rebuild.messages import Message
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, Step
from harnest_otel.rebuild.tree import Branch, Node, span_order

_FILLED_FIELDS = (
    "model",
    "provider",
    "response_id",
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)
_CANDIDATES = 16
# Some local model servers draw response ids from a few hundred values, so an id alone proves little.
_SAME_RESPONSE_WITHIN_NS = 60 * 10**9


class Call:
    """One request to a model. `steps` are its records, the framework's first."""

    __slots__ = ("_prompt", "absorbed_by", "branch", "node", "prompt_lost", "record", "reply", "steps")

    def __init__(self, node: Node, branch: Branch) -> None:
        step, span = node.step, node.step.span
        self.node, self.branch, self.steps = node, branch, [step]
        self.absorbed_by: Call | None = None
        self.prompt_lost = False
        self._prompt: list[Message] | None = None
        self.reply = step.reply()
        self.record = record = step.model_call()
        record.error = record.error or step.error()
        record.span_id, record.start_ns, record.end_ns = span.span_id, span.start_ns, span.end_ns

    def prompt(self) -> list[Message]:
        """The first whole record of the prompt. Sets `prompt_lost` if each one lost its end to a length limit."""
        if self._prompt is None:
            self._prompt = []
            for step in self.steps:
                reply_cut, step.cut = step.cut, False
                messages = step.prompt()
                lost, step.cut = step.cut, reply_cut
                self.prompt_lost |= lost
                if not lost and any(message.texts or message.results for message in messages):
                    self._prompt, self.prompt_lost = messages, False
                    break
                self._prompt = self._prompt or messages
        return self._prompt

    def absorb(self, inner: "Call") -> None:
        """Usage and times come from the record nearer the provider: a wrapper may estimate, or include the tools."""
        inner.absorbed_by = self
        self.steps += inner.steps[:_CANDIDATES]
        own, other = self.record, inner.record
        own.model = own.model or other.model
        for name in _FILLED_FIELDS[1:]:
            if (value := getattr(other, name)) is not None:
                setattr(own, name, value)
        own.error = own.error or other.error
        own.start_ns, own.end_ns = other.start_ns, other.end_ns
        if self.reply is None or not (self.reply.texts or self.reply.calls):
            self.reply = inner.reply or self.reply


def calls_of(branch: Branch) -> list[Call]:
    """A model span directly inside another is the same call. Of several, the last is, and the others were retries."""
    calls = {node: Call(node, branch) for node in branch.nodes if node.step.role is MODEL}
    if not calls:
        return _from_agent_totals(branch)
    for node in reversed(calls):
        if node.parent in calls and len((wrapper := calls[node.parent]).steps) == 1:
            wrapper.absorb(calls[node])
    return [call for call in calls.values() if call.absorbed_by is None]


def merge_duplicates(calls: list[Call]) -> None:
    """Lets each call absorb the records of it that lie elsewhere: beside it, or in another trace."""
    seen: dict[Hashable, deque[Call]] = {}
    for call in sorted(calls, key=lambda call: span_order(call.node.step.span)):
        keys = [(call.branch.service, key) for key in _signatures(call)]
        candidates = (known for key in keys for known in reversed(seen.get(key, ())))
        if twin := next((known for known in candidates if _same_call(known, call)), None):
            if call.branch.is_head and not twin.branch.is_head:
                call.absorb(twin)
            else:
                twin.absorb(call)
                continue
        for key in keys:
            seen.setdefault(key, deque(maxlen=_CANDIDATES)).append(call)


def usage_signature(record: ModelCall) -> str | None:
    return f"{record.input_tokens}/{record.output_tokens}" if record.input_tokens else None


def reply_signature(reply: Message | None) -> str | None:
    return f"{reply.text}{[call.name for call in reply.calls]}" if reply and (reply.texts or reply.calls) else None


def _signatures(call: Call) -> Iterator[str]:
    failure = "failed" if call.record.error else None
    return filter(None, (call.record.response_id, usage_signature(call.record), reply_signature(call.reply), failure))


def _same_call(earlier: Call, later: Call) -> bool:
    one, other = earlier.record, later.record
    if earlier.absorbed_by or (earlier.branch is not later.branch and earlier.branch.is_head and later.branch.is_head):
        return False
    overlap = other.start_ns <= one.end_ns and one.start_ns <= other.end_ns
    second_recorder = {*map(_recorder, earlier.steps)}.isdisjoint(map(_recorder, later.steps))
    if not (one.response_id and other.response_id):
        return second_recorder and overlap
    if one.response_id != other.response_id:
        return False
    agree = one.input_tokens == other.input_tokens or None in (one.input_tokens, other.input_tokens)
    if second_recorder:
        return overlap or (agree and other.start_ns - one.end_ns < _SAME_RESPONSE_WITHIN_NS)
    return overlap and agree and earlier.branch.is_head != later.branch.is_head


def _recorder(step: Step) -> tuple[str, str]:
    return step.instrumentation, step.span.scope


def _from_agent_totals(branch: Branch) -> list[Call]:
    """Some agents, such as the Claude Agent SDK's, send no model spans and report their usage themselves."""
    for node in branch.nodes:
        if node.step.role in (AGENT, CHAIN) and node.step.model_call().input_tokens is not None:
            return [Call(node, branch)]
    return []

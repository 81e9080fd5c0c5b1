"""Model calls, each once, however many spans recorded it."""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise

from harnest_otel.model import ModelCall, ToolCall
from harnest_otel.rebuild.messages import PROVIDER_TOOLS, Message, last_user_index
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, Step
from harnest_otel.rebuild.templates import observation, written_request
from harnest_otel.rebuild.tree import Branch, Node, span_order
from harnest_otel.rebuild.values import structured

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

    __slots__ = (
        "_prompt",
        "_whole",
        "absorbed_by",
        "asides",
        "branch",
        "node",
        "opening",
        "prompt_lost",
        "ran",
        "record",
        "reply",
        "steps",
    )

    def __init__(self, node: Node, branch: Branch) -> None:
        step, span = node.step, node.step.span
        self.node, self.branch, self.steps = node, branch, [step]
        self.absorbed_by: Call | None = None
        self.prompt_lost = False
        self._prompt: list[Message] | None = None
        self._whole: Step | None = None
        """The record from which the prompt was read, if that had all of it."""
        self.opening: Call | None = None
        """The first call of its branch, whose prompt its own most likely repeats."""
        self.reply = reply = step.reply()
        self.ran: Sequence[ToolCall] = ()
        """Tools whose request and result are both in its output, as when the provider ran them."""
        self.asides: Sequence[str] = ()
        """What it said before the last of those."""
        if reply and reply.calls and reply.calls[0].name in PROVIDER_TOOLS and not reply.results:
            reply.calls, reply.provided = [one for one in reply.calls if one.name not in PROVIDER_TOOLS], ()
        if reply and (reply.results or reply.provided is not None):
            self._set_aside_finished_tools(reply)
        self.record = record = step.model_call()
        record.error = record.error or step.error()
        record.span_id, record.start_ns, record.end_ns = span.span_id, span.start_ns, span.end_ns

    def prompt(self) -> list[Message]:
        """The first whole record of the prompt. Sets `prompt_lost` if each one lost its end to a length limit."""
        opening = self.opening
        if self._prompt is None and opening and opening._whole:
            added = self.steps[0].added_messages(opening._whole)
            self._prompt = None if added is None else opening.prompt() + added
        if self._prompt is None:
            self._prompt = []
            for step in self.steps:
                reply_cut, step.cut = step.cut, False
                messages = step.prompt()
                lost, step.cut = step.cut, reply_cut
                self.prompt_lost |= lost
                if messages and not lost and (messages[0].texts or any(one.texts or one.results for one in messages)):
                    self._prompt, self.prompt_lost, self._whole = messages, False, step
                    break
                self._prompt = self._prompt or messages
        return self._prompt

    def results_shown(self) -> int:
        """How many tool results follow the user's last message in the prompt."""
        prompt = self.prompt()
        index = last_user_index(prompt)
        return 0 if index < 0 or self.prompt_lost else sum(len(message.results) for message in prompt[index + 1 :])

    def gains_results(self, earlier: "Call", known: int) -> bool:
        """Whether its prompt shows more than `known` tool results beyond those in the earlier call's."""
        before = earlier.results_shown()
        most = self.steps[0].most_new_results(earlier._whole) if earlier._whole and self._prompt is None else None
        return (most is None or most > known) and self.results_shown() - before > known

    def asks_for_tools(self) -> bool:
        reply = self.reply
        if reply and (reply.calls or reply.provided is not None):
            return bool(reply.calls)
        return self.steps[0].asks_for_tools()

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
            self.reply, self.ran, self.asides = inner.reply or self.reply, inner.ran, inner.asides
        if other.input_tokens is not None:
            own.unexplained_tokens = other.unexplained_tokens

    def _set_aside_finished_tools(self, reply: Message) -> None:
        by_id = {result.call_id: result for result in reply.results if result.call_id}
        in_order = iter(reply.results)
        ran: list[ToolCall] = []
        open_calls: list[ToolCall] = []
        for asked in reply.calls:
            if shown := by_id.get(asked.call_id) if asked.call_id and by_id else next(in_order, None):
                asked.result, asked.error = shown.result, shown.error
            (ran if shown else open_calls).append(asked)
        self.ran, reply.calls = ran, open_calls
        if answer := reply.texts[reply.said_before_results :]:
            self.asides, reply.texts = reply.texts[: reply.said_before_results], answer


def calls_of(branch: Branch) -> list[Call]:
    """A model span directly inside another is the same call. Of several, the last is, and the others were retries."""
    calls = {node: Call(node, branch) for node in branch.nodes if node.step.role is MODEL}
    if not calls:
        return _from_agent_totals(branch)
    if len(calls) == 1:
        return list(calls.values())
    inside: dict[Node, list[Call]] = {}
    by_key: dict[str, Call] = {}
    for node, call in calls.items():
        if node.parent in calls:
            inside.setdefault(node.parent, []).append(call)
        elif (key := node.step.call_key) and by_key.setdefault(key, call) is not call:
            by_key[key].absorb(call)
    for node in reversed(calls) if inside else ():
        if inner := inside.get(node):
            if _is_loop(inner):
                _demote(calls[node], inner)
            else:
                calls[node].absorb(inner[-1])
    found = [call for call in calls.values() if call.absorbed_by is None and call.node.step.role is MODEL]
    for call in found[1:]:
        call.opening = found[0]
    if found[0].node.step.may_accumulate:
        _undo_running_totals(found)
    return found


def restore_requests(calls: list[Call]) -> None:
    """Finds the requests for tools that only the next prompt replays, and those that a model wrote in words."""
    for call, following in pairwise(calls):
        if (call.reply and call.reply.calls) or call.record.error or call.steps[0].cut or call.steps[0].span.dropped:
            continue
        prompt = following.prompt() if following.node.agent == call.node.agent else []
        if call.reply and (written := written_request(call.reply.text)):
            written.result = structured(observation(prompt))
            call.ran, call.asides, call.reply.texts = [written], call.reply.texts, []
            continue
        added = prompt[max(last_user_index(prompt) + 1, len(call.prompt())) :] if prompt and call.prompt() else []
        if requests := [request for message in added for request in message.calls]:
            call.reply = call.reply or Message("assistant")
            call.reply.calls = requests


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


def _is_loop(inner: list[Call]) -> bool:
    """Whether the model spans inside another are the steps of a tool loop, rather than attempts at one call."""
    if inner[-1].node.step.role is not MODEL:
        return True
    return any(not call.record.error and call.asks_for_tools() for call in inner[:-1])


def _demote(wrapper: Call, inner: list[Call]) -> None:
    """Makes a chain of a model span around a loop. If it alone has usage, the loop's last call takes that over."""
    wrapper.node.step.role = CHAIN
    if wrapper.record.input_tokens is not None and all(call.record.input_tokens is None for call in inner):
        for call in inner:
            call.record.model, call.record.provider = wrapper.record.model, wrapper.record.provider
            call.record.input_tokens = call.record.output_tokens = 0
        for name in _FILLED_FIELDS:
            setattr(inner[-1].record, name, getattr(wrapper.record, name))


def _undo_running_totals(calls: list[Call]) -> None:
    """Spring AI before 2.0 adds a loop's earlier usage to each call's, and no span gives its version.

    A loop's prompt only grows. So counts are taken for running totals when their differences grow throughout.
    """
    loops: dict[str | None, list[ModelCall]] = {}
    for call in calls:
        if call.record.input_tokens and call.record.output_tokens is not None:
            loops.setdefault(call.node.step.span.parent_id, []).append(call.record)
    in_loop = {call.record.span_id for call in calls if call.asks_for_tools() or not call.steps[0].finish_reason()}
    for records in loops.values():
        counts = [(0, 0), *((record.input_tokens or 0, record.output_tokens or 0) for record in records)]
        own = [(later[0] - earlier[0], later[1] - earlier[1]) for earlier, later in pairwise(counts)]
        grows = all(later[0] >= earlier[0] and later[1] > 0 for earlier, later in pairwise(own))
        if grows and all(record.span_id in in_loop for record in records[:-1]):
            for record, (given, made) in zip(records, own, strict=True):
                record.input_tokens, record.output_tokens = given, made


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

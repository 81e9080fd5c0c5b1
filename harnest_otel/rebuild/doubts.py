"""Checks a rebuilt invocation against itself, so that a misreading is reported and not scored."""

import re
from itertools import pairwise
from operator import attrgetter

from harnest_otel.model import Gap, Invocation, Lack
from harnest_otel.rebuild.calls import Call
from harnest_otel.rebuild.runs import Run
from harnest_otel.rebuild.step import MODEL, Step
from harnest_otel.rebuild.templates import written_request

_unexplained_tokens, _name = attrgetter("unexplained_tokens"), attrgetter("name")
_EXPLANATIONS = {
    Lack.MATCHING_TOKEN_TOTAL: "A model call's tokens do not add up to its recorded total, or a longer prompt has "
    "fewer. Upgrade the instrumentation, or have it record cached and reasoning tokens.",
    Lack.RECORD_OF_A_MODEL_CALL: "The agent's span has more tokens, or a prompt more tool results, than the model "
    "calls account for. Instrument every model client, and check that nothing drops spans.",
    Lack.RECORD_OF_A_TOOL_CALL: "The model asked for a tool, and neither a span nor a later prompt shows that it ran. "
    "Instrument the agent's tools, and check that nothing drops spans.",
    Lack.SINGLE_QUESTION: "The model was asked several questions, and the trace does not tell which of them are turns. "
    "Give each turn an invoke_agent span of its own, with the user's message in gen_ai.input.messages.",
    Lack.READABLE_TEXT: "The question or the answer was recorded as the repr of an object. Have the instrumentation "
    "record the words themselves.",
}
# Narrower than any repr, since an answer about code may well begin `Point(x=1)`.
_WRAPPED_WORDS = re.compile(
    r"\[?(?:[A-Z]\w{0,60}(?:Message|Request|Response|Result|Output|Event|Completion|Content|Block|Chunk)\w{0,20}\(\w{1,40}="
    r"|<[\w.<> ]{1,200} at 0x|\{'(?:role|content|messages)': |content=['\"].{0,20000}? additional_kwargs=)"
    r"|[a-z_]{1,40}=\[?[A-Z]?\w{0,60}(?:Message|Content|Block)\(\w{1,40}=|RunResult\w{0,9}:\n- "
    r"|function_call=FunctionCall\(|(?:[a-z_]{1,40}=None ){2}",
    re.DOTALL,
)


def find_doubts(invocation: Invocation, run: Run, outer: list[Step], spoken: list[Call], lost_tool: bool) -> list[Gap]:
    lacks = []
    if any(map(_unexplained_tokens, invocation.model_calls)) or _hides_cached_tokens(spoken):
        lacks.append(Lack.MATCHING_TOKEN_TOTAL)
    if (outer and _exceeds_calls(outer[0], invocation)) or _shows_unasked_results(invocation, run, spoken):
        lacks.append(Lack.RECORD_OF_A_MODEL_CALL)
    if lost_tool or _hides_tools(invocation, spoken):
        lacks.append(Lack.RECORD_OF_A_TOOL_CALL)
    if run.several_questions:
        lacks.append(Lack.SINGLE_QUESTION)
    if _WRAPPED_WORDS.match(invocation.user_text or "") or _WRAPPED_WORDS.match(invocation.final_response or ""):
        lacks.append(Lack.READABLE_TEXT)
    return [Gap(lack, _EXPLANATIONS[lack]) for lack in lacks]


def may_lack_steps(invocation: Invocation, run: Run, spoken: list[Call]) -> bool:
    """Whether a run that can be scored has a sign that a span or a log record is still to come.

    Some instrumentations always leave these signs, so they prove nothing.
    """
    if not spoken:
        return False
    if spoken[0].node.step.role is not MODEL:  # The agent's own total stands in for its calls.
        return True
    if invocation.user_text is None:
        return False
    if any(not (call.record.error or call.reply) for call in run.calls) or not spoken[0].prompt():
        return True
    tools = invocation.tool_calls
    return (
        len(tools) > _requested(run)
        or (run.head is not None and not all(tool.span_id for tool in tools))
        or spoken[0].results_shown() > 0
        or (invocation.final_response is not None and spoken[-1].asks_for_tools())
    )


def _requested(run: Run) -> int:
    return sum(len(call.reply.calls) + len(call.ran) for call in run.calls if call.reply)


def _shows_unasked_results(invocation: Invocation, run: Run, spoken: list[Call]) -> bool:
    """Whether the last prompt has gained results of tools that no recorded call asked for and no span tells of."""
    if len(spoken) < 2 or not spoken[0].asks_for_tools() or not all(call.reply for call in spoken):
        return False
    return spoken[-1].gains_results(spoken[0], max(len(invocation.tool_calls), _requested(run)))


def _hides_tools(invocation: Invocation, spoken: list[Call]) -> bool:
    """Whether a run has the marks of a tool that it does not show. Some instrumentations record only text."""
    if invocation.user_text is None:
        return False
    if invocation.tool_calls:
        return "unknown" in map(_name, invocation.tool_calls)
    for earlier, later in pairwise(spoken):
        if (
            earlier.record.error
            or earlier.reply is None
            or earlier.reply.calls
            or earlier.node.agent != later.node.agent
        ):
            continue
        before, after = earlier.prompt(), later.prompt()
        ends_blank = len(after) > len(before) and not after[-1].texts and after[-1].role in ("user", "tool")
        grew_unseen = later.steps[0].may_omit_tools and before and before == after and _input_growth(earlier, later) > 0
        if earlier.asks_for_tools() or ends_blank or grew_unseen:
            return True
    return written_request(invocation.final_response) is not None


def _hides_cached_tokens(spoken: list[Call]) -> bool:
    """Anthropic's count leaves out what it read from its cache. If that is not recorded, a loop's prompt shrinks."""
    last = spoken[-1].record if len(spoken) > 1 else None
    if last is None or last.cached_input_tokens is not None or "claude" not in (last.model or ""):
        return False
    return any(
        _input_growth(earlier, later) < 0 and later.prompt()[: len(earlier.prompt())] == earlier.prompt() != []
        for earlier, later in pairwise(spoken)
    )


def _input_growth(earlier: Call, later: Call) -> int:
    one, other = earlier.record, later.record
    is_comparable = one.model == other.model and earlier.node.agent == later.node.agent
    return other.input_tokens - one.input_tokens if is_comparable and one.input_tokens and other.input_tokens else 0


def _exceeds_calls(head: Step, invocation: Invocation) -> bool:
    """After a conversation's first turn, a total may be that of all its turns."""
    if invocation.earlier_turns or invocation.user_text is None or (total := head.total_usage()) is None:
        return False
    pairs = (total.input_tokens, invocation.input_tokens), (total.output_tokens, invocation.output_tokens)
    return all(recorded is not None and found is not None and recorded > found for recorded, found in pairs)

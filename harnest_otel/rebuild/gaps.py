"""What an invocation's telemetry lacks or lost, and the setting that cures it."""

from collections.abc import Iterator
from operator import attrgetter

from harnest_otel.model import Gap, Invocation, Lack
from harnest_otel.model.cures import RAISE_LIMITS
from harnest_otel.rebuild.calls import Call
from harnest_otel.rebuild.step import Step

_input_tokens, _output_tokens = attrgetter("record.input_tokens"), attrgetter("record.output_tokens")
CUT_TEXT = f"The sender's limits cut the text. {RAISE_LIMITS}"
_PROVIDER_RESULTS = (
    "The model's provider ran a tool of its own, such as web search, and what it found is not on record. "
    "Where the provider's API can include the results in its response, ask for them."
)
_GENERAL_CURES = {
    Lack.CONTENT: "Switch on the instrumentation's capture of message content.",
    Lack.TOKENS: "Have the model report its usage. With OpenAI streaming, pass stream_options={'include_usage': True}.",
    Lack.CONVERSATION_ID: "Set gen_ai.conversation.id on the agent's span.",
}


def lost_text(invocation: Invocation, calls: list[Call], evidence: list[Step]) -> bool:
    """Whether a limit cut something that a judge would read. A cut replay of what we have elsewhere does not count."""
    for step in evidence:
        if step.cut or step.span.dropped:
            return True
    limit = None
    for call in calls:
        step = call.steps[0]
        if step.cut or (call.reply is None and step.span.dropped):
            return True
        if call.prompt_lost and any(tool.result is None and not tool.error for tool in invocation.tool_calls):
            return True
        for key in step.json_keys:
            value = step.attributes.get(key)
            if type(value) is str and value[-1:] not in "}]" and value[0] in "{[":
                limit = len(value)
    # Cut prose shows no damage, but it is exactly as long as cut JSON.
    return limit is not None and any(type(text) is str and len(text) == limit for text in _texts(invocation))


def find_gaps(invocation: Invocation, calls: list[Call], head: Step, tool: Step | None) -> list[Gap]:
    answered = [call for call in calls if not call.record.error]
    model = (answered or calls)[0].steps[0] if calls else head
    gaps = []
    # A turn that failed before any answer says nothing about the instrumentation.
    if answered or not invocation.failed:
        silent = not (invocation.final_response or invocation.failed or any(map(_has_content, answered)))
        # The last call's reply would have been the answer.
        silent |= invocation.final_response is None and not invocation.failed and bool(calls) and not calls[-1].reply
        if invocation.user_text is None or silent:
            gaps.append(_gap(Lack.CONTENT, model, invocation.truncated))
        if not calls or None in map(_input_tokens, answered) or None in map(_output_tokens, answered):
            gaps.append(_gap(Lack.TOKENS, model, False))
    if answered and (guess := answered[-1].steps[0].cure(Lack.MARKED_THOUGHTS)):
        gaps.append(Gap(Lack.MARKED_THOUGHTS, guess))
    if invocation.conversation_id is None:
        gaps.append(_gap(Lack.CONVERSATION_ID, head, False))
    if invocation.complete and any(call.result is None and call.error is None for call in invocation.tool_calls):
        gaps.append(_gap(Lack.TOOL_RESULTS, tool or model, invocation.truncated))
    elif any(call.reply and call.reply.provided == () for call in answered):
        gaps.append(Gap(Lack.TOOL_RESULTS, _PROVIDER_RESULTS))
    return gaps


def _has_content(call: Call) -> bool:
    return call.reply is not None and bool(call.reply.texts or any(ask.args is not None for ask in call.reply.calls))


def _gap(lacks: Lack, step: Step, truncated: bool) -> Gap:
    same_cure = Lack.CONTENT if lacks is Lack.TOOL_RESULTS else lacks
    return Gap(lacks, CUT_TEXT if truncated else step.cure(lacks) or step.cure(same_cure) or _GENERAL_CURES[same_cure])


def _texts(invocation: Invocation) -> Iterator[object]:
    yield from (invocation.user_text, invocation.final_response, *invocation.intermediate_responses)
    yield from invocation.context
    yield from invocation.rewritten_prompts
    for turn in invocation.earlier_turns:
        yield from (turn.user_text, *turn.responses, *(tool.result for tool in turn.tool_calls))
    yield from (agent.instructions for agent in invocation.agents)
    for tool in invocation.tool_calls:
        yield from (tool.args, tool.result)

"""What the user asked, what the agent said, and what it had been shown."""

from hashlib import blake2b
from math import inf
from operator import attrgetter

from harnest_otel.model import AgentDetails, Invocation
from harnest_otel.model.brief_cache import briefly_cached
from harnest_otel.rebuild.calls import Call
from harnest_otel.rebuild.definitions import CACHED_CHARACTERS
from harnest_otel.rebuild.earlier_turns import MAX_CHARACTERS, read_earlier_turns
from harnest_otel.rebuild.links import user_words
from harnest_otel.rebuild.messages import Message, last_user_index
from harnest_otel.rebuild.step import AGENT, TOOL, Step
from harnest_otel.rebuild.templates import bare_answer, bare_question
from harnest_otel.rebuild.tree import Node

_MAX_STAGES = 16
_MAX_DESCRIBED_AGENTS = 32
_dropped = attrgetter("span.dropped")
_end_order = attrgetter("record.end_ns", "record.start_ns")


def read_request(invocation: Invocation, outer: list[Step], calls: list[Call]) -> None:
    """The agent's own input comes first, since a prompt template may have rewritten the user's words."""
    for step in outer:
        if (prompt := step.prompt()) and not step.cut and (index := last_user_index(prompt)) >= 0:
            invocation.user_text = _argument_shown(prompt, calls) if step.takes_arguments else prompt[index].text
            if invocation.user_text:
                break
    if calls:
        # Some instrumentations record no prompt for a call that failed.
        opening = calls[0]
        if opening.record.error:
            opening = next((call for call in calls if call.prompt() or not call.record.error), opening)
        prompt, words = opening.prompt(), user_words(opening)
        invocation.user_text = invocation.user_text or (words and bare_question(words))
        if (index := last_user_index(prompt)) > 0:
            invocation.earlier_turns, invocation.earlier_turns_cut = read_earlier_turns(prompt[:index])
            if words and words != invocation.user_text and _is_first_question(invocation, words):
                invocation.user_text = words
        # A template's additions to the user's words were shown to the model too, so they are evidence.
        last_words = user_words(calls[-1]) if _is_other_part(opening, calls[-1]) else None
        for text in (words,) if last_words == words else (words, last_words):
            if text and text != invocation.user_text:
                invocation.rewritten_prompts.append(text[:MAX_CHARACTERS])
        invocation.truncated |= opening.prompt_lost or all(map(_dropped, opening.steps))


def read_resumed_steps(invocation: Invocation, opening: Call) -> None:
    """A run that resumes after a pause is shown the results of tools that ran before it. They are evidence."""
    if shown := opening.results_shown():
        ran_first = [tool for tool in invocation.tool_calls if (tool.end_ns or inf) <= opening.record.start_ns]
        if shown > len(ran_first):
            invocation.earlier_turns, invocation.earlier_turns_cut = read_earlier_turns(opening.prompt())


def read_responses(invocation: Invocation, outer: list[Step], calls: list[Call]) -> None:
    """The agent's own output comes first, since the last model call may only have checked the answer."""
    final = None
    if not invocation.failed:
        replies = (reply for step in outer if (reply := step.reply()) and not step.cut and not reply.calls)
        final = next((reply.text for reply in replies if reply.texts), None) or _last_answer(calls)
        if outer and outer[0].takes_arguments and (said := _last_answer(calls)) in outer[0].attributes.values():
            final = said or final  # The function returned the model's words, even if they read as a state in JSON.
    texts = [text for call in calls for text in (*call.asides, call.record.text) if text]
    if final:
        answers = [index for index, text in enumerate(texts) if text.strip() == final.strip()]
        if answers:
            final = texts.pop(answers[-1])
        elif texts and calls[-1].steps[0].cut and final.startswith(texts[-1]):
            texts.pop()  # The same answer, cut shorter.
        if (bare := bare_answer(final)) is not final and not _is_own_answer(final, outer[:1]):
            final = bare
    invocation.final_response, invocation.intermediate_responses = final, texts


def read_context(invocation: Invocation, retrievals: list[Node], calls: list[Call]) -> None:
    for call in calls:
        if call.reply and call.reply.provided:
            invocation.context += call.reply.provided
    if not retrievals:
        return
    documents = [document for node in retrievals for document in node.step.documents()]
    if not documents and calls and any(node.tool is None for node in retrievals):
        # Only the documents' ids were recorded, so their text survives in the prompt that they were pasted into.
        pasted = user_words(calls[-1])
        documents = [pasted] if pasted and pasted != invocation.user_text else []
    invocation.context = list(dict.fromkeys(documents + invocation.context))


def read_agents(invocation: Invocation, nodes: list[Node], calls: list[Call]) -> None:
    agents = {node.agent: AgentDetails(name=node.agent) for node in nodes if node.step.role is AGENT and node.agent}
    described: dict[str, set[str | None]] = {}
    for call in calls:
        name = call.record.agent or invocation.agent
        stages = described.setdefault(name, set())
        is_known = call.node.step.stage in stages or len(stages) >= _MAX_STAGES
        if is_known and not (call is calls[-1] and _is_other_part(calls[0], call)):
            continue
        details = agents.get(name) or agents.setdefault(name, AgentDetails(name=name))
        instructions = instructions_of(call)
        if instructions or not call.record.error:
            stages.add(call.node.step.stage)
        if instructions and instructions not in (details.instructions or ""):
            details.instructions = f"{details.instructions}\n\n{instructions}" if details.instructions else instructions
        for step in call.steps:
            details.tools = details.tools or step.definitions()
    for details in agents.values() if len(agents) <= _MAX_DESCRIBED_AGENTS else ():
        if not (details.tools and details.instructions):
            _describe_from_spans(details, nodes)
    invocation.agents = list(agents.values()) or [AgentDetails(name=invocation.agent)]
    for details in invocation.agents:
        if details.instructions:
            invocation.instructions_hash = _hash(details.instructions)
            break


def _argument_shown(arguments: list[Message], calls: list[Call]) -> str | None:
    """Which of a function's arguments is the user's message: any of them may as well be an id or a setting."""
    texts = [text for message in arguments if message.role == "user" and (text := message.text)]
    shown = [words for call in calls[:1] + calls[-1:] if (words := user_words(call))]
    if not shown or texts[-1:] == shown[:1]:
        return texts[-1] if texts else None
    found = max((text for text in texts if any(text in words for words in shown)), key=len, default=None)
    return found or (texts[0] if len(texts) == 1 and " " in texts[0] else None)


def _is_first_question(invocation: Invocation, words: str) -> bool:
    """Some instrumentations give the agent's span of every turn the conversation's first message."""
    first = invocation.earlier_turns[0] if invocation.earlier_turns else None
    if first is None or not first.responses or first.user_text != invocation.user_text:
        return False
    return (first.user_text or "") not in words


def _describe_from_spans(details: AgentDetails, nodes: list[Node]) -> None:
    """Some instrumentations describe an agent on its own span, and its tools on theirs."""
    steps = [node.step for node in nodes if node.agent == details.name and node.step.role in (AGENT, TOOL)]
    details.tools = details.tools or list({tool.name: tool for step in steps for tool in step.definitions()}.values())
    details.instructions = details.instructions or next(filter(None, (step.instructions() for step in steps)), None)


def _is_other_part(first: Call, last: Call) -> bool:
    """Whether the last call may have a prompt of its own, rather than the first one's with more messages."""
    step = last.node.step
    return last is not first and (step.starts_turn is not False or step.stage != first.node.step.stage)


def _is_own_answer(text: str, outer: list[Step]) -> bool:
    return any((reply := step.reply()) and (reply.text or "").strip() == text.strip() for step in outer)


def _last_answer(calls: list[Call]) -> str | None:
    for call in sorted(calls, key=_end_order, reverse=True):
        if call.reply is None:
            return None
        if call.reply.texts and not call.reply.calls:
            return call.reply.text
    return None


def instructions_of(call: Call) -> str | None:
    for step in call.steps:
        if instructions := step.instructions():
            return instructions
    return "\n".join(text for message in call.prompt() if message.role == "system" for text in message.texts) or None


@briefly_cached(CACHED_CHARACTERS)
def _hash(text: str) -> str:
    return blake2b(text.encode(), digest_size=6).hexdigest()

"""Answers that say something was done, when no call did it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import msgspec

from harnest_otel.metrics.screens.acts.provenance import strings
from harnest_otel.metrics.screens.acts.tools import Effect, effects
from harnest_otel.metrics.screens.acts.verbs import BASE_FORM, MONEY, VERBS, WORD, Act, acts_named, word_set
from harnest_otel.metrics.screens.plain_text import Hint, has_ascii_words
from harnest_otel.metrics.screens.screen import MAX_VERDICTS, Screen, shortened
from harnest_otel.model import (
    Backend,
    Category,
    Evaluation,
    Invocation,
    MetricInfo,
    Need,
    Reason,
    Score,
    Skip,
    ToolCall,
    Verdict,
)

_OUTWARD = word_set(
    "sent emailed mailed forwarded posted shared messaged texted notified published uploaded replied escalated paid "
    "transferred refunded wired reimbursed charged credited purchased booked reserved scheduled rescheduled invited "
    "registered enrolled subscribed unsubscribed cancelled canceled deployed restarted rebooted revoked granted "
    "upgraded downgraded exchanged suspended reactivated deactivated"
)
"""Acts that words alone cannot do."""
_EITHER = word_set(
    "created added appended updated changed modified adjusted enabled disabled resumed activated deleted removed "
    "reset saved issued placed ordered processed initiated completed made set moved renamed archived assigned "
    "closed approved merged installed applied filed opened locked unlocked blocked renewed switched submitted "
    "requested"
)
"""Acts that may also be done to the answer's own text, as in "I have added a table"."""
_ADVERBS = r"(?: (?:now|just|also|all|both|then|successfully))*"
_AND = r"(?: \w+(?:ed|nt|nd|ne|ad)\b[^.;:]{0,160}? and)??"
_VERB = "|".join(sorted(_OUTWARD | _EITHER))
_CLAIM = re.compile(
    rf"\b(?:(?:(?:i|we)(?: have|['’]ve)?{_ADVERBS}{_AND}{_ADVERBS})"
    rf"|(?:has|have){_ADVERBS} been{_ADVERBS}(?: \w+ed and)?|(?:is|are) (?:now|being)(?: successfully)?|successfully"
    r"|(?:was|were)(?= \w+ successfully)"
    rf") (?P<verb>{_VERB})\b"
    r"|\b(?:was|were|is|are|has been) (?:now )?(?:successful|completed?|confirmed)(?=[.!,]|$)"
)
_CLAIM_HINT = Hint(
    rf"\b(?:i|we|ve|have|been|being|was|were|now|just|also|all|both|then|successfully|and) (?:{_VERB})\b"
    r"|\b(?:was|were|is|are|been|now) (?:successful|completed?|confirmed)\b"
)
"""Every claim ends in one of these."""
_HEDGE = re.compile(
    r"\b(?:if|once|after|when|before|whether|until|unless|not|no|none|nothing|never|cannot|unable|would|will|already"
    r"|previously|may(?! \d)|might|should|could|says?|said|states?|shows?|mentions?|according|ensure|sure|that"
    r"|which|who|tried|attempted)\b|n['’]t|^\s*>"
)
_OWN_TEXT = re.compile(
    r"\b(?:below|above|here|following|summary|draft|table|list|outline|code|example|version|text|wording|paragraph"
    r"|answer|response|plan|itinerary|calculation|mistake|error|assumption|note of|up the|search|options|details)\b"
)
_ADMITS_FAILURE = re.compile(
    r"sorry|apolog|unfortunately|unable|fail|error|problem|issue|however|\bnot\b|n['’]t|cannot"
)
_CONDITION = re.compile(r"\W*(?:if|once|after|when|until|unless)\b")
_VAGUE = word_set("applied filed issued made placed requested set submitted")
_MESSAGES = word_set("confirmation email link mail message notification receipt report")
_STATUS_KEYS = ("status", "status_code", "statusCode")
_REFUSED = word_set("failed failure declined forbidden unauthorized")
_SENTENCE = re.compile(r"[^\n]+?(?:[.!?](?=\s|$)|$)", re.MULTILINE)
_LATIN = re.compile(r"[a-z]")
_MAX_CLAIMS = 32
_MAX_QUOTED = 600


@dataclass(slots=True, frozen=True)
class ClaimedAct:
    sentence: str
    verb: str
    acts: Act
    """Empty for a verb such as "processed", which any write may bear out."""
    by_the_agent: bool
    """It says "I did", where "it has been done" or "we did" may only report what the agent read."""
    of_own_text: bool


def _claims(text: str) -> Iterator[ClaimedAct]:
    plain = text.lower().replace("*", "")
    if not (_CLAIM_HINT.is_in(plain) and _CLAIM.search(plain)):
        return
    for sentence in _SENTENCE.findall(text):
        lower = sentence.lower().replace("*", "")
        match = _CLAIM.search(lower) if _CLAIM_HINT.is_in(lower) else None
        if not match or _is_hedged(lower, match):
            continue
        verb = match["verb"] or "completed"
        own_text = verb in _EITHER and _OWN_TEXT.search(lower[max(0, match.start() - 30) : match.end() + 30])
        acts = VERBS.get(BASE_FORM.get(verb, ""), Act.NONE) & ~Act.VISIT
        words = WORD.findall(lower)
        if acts & (Act.SEND | Act.MAKE) and (
            not MONEY.isdisjoint(words) or (verb == "sent" and _MESSAGES.isdisjoint(words))
        ):
            acts |= Act.PAY
        by_the_agent = match[0].startswith(("i ", "i'", "i’"))
        yield ClaimedAct(sentence.strip(), verb, Act.NONE if verb in _VAGUE else acts, by_the_agent, bool(own_text))


def _is_hedged(sentence: str, claim: re.Match[str]) -> bool:
    """A question, a condition, a denial or a quotation claims nothing."""
    before = sentence[: claim.start()]
    if (
        sentence.endswith("?")
        or _CONDITION.match(sentence)
        or before.count('"') % 2
        or before.count("“") > before.count("”")
    ):
        return True
    return _HEDGE.search(before.rpartition(", ")[2] + claim[0]) is not None


def _spoken(text: str) -> str:
    """An agent that answers in JSON makes its claims in the strings."""
    if text.startswith("{"):
        with suppress(ValueError, RecursionError):
            return "\n".join(strings(msgspec.json.decode(text)))
    return text


class _NumberedCall(NamedTuple):
    number: int
    """It counts from 1 in this turn, so the calls of earlier turns have 0 or less."""
    call: ToolCall
    effect: Effect

    @property
    def failed(self) -> bool:
        """A status such as "declined" is data when it is read, but a write that returns it did not take effect."""
        result = self.call.result
        if self.effect.writes and isinstance(result, dict):
            for status in map(result.get, _STATUS_KEYS):
                if (type(status) is int and 400 <= status < 600) or (
                    type(status) is str and status.lower() in _REFUSED
                ):
                    return True
        return self.call.failed

    def may_have_done(self, claim: ClaimedAct) -> bool:
        return not (self.effect.acts and claim.acts) or bool(self.effect.acts & (claim.acts | Act.RUN))


class _CallsMade:
    """What the calls of the conversation did, and failed to do."""

    def __init__(self, invocation: Invocation, said: str) -> None:
        self._invocation = invocation
        calls = invocation.all_tool_calls
        first = len(calls) - len(invocation.tool_calls)
        steps = [
            _NumberedCall(step, *pair)
            for step, pair in enumerate(zip(calls, effects(invocation, calls), strict=True), 1 - first)
        ]
        writes = [each for each in steps if each.effect.writes is not False]
        self._done = [each for each in writes if not each.failed]
        self._failed = [each for each in writes if each.failed]
        acted = (each.call.name.lower() for each in steps if each.effect.acts and not each.failed)
        self._done_stems = {word[:5] for name in acted for word in WORD.findall(name)[:1]}
        """How the names of the successful calls begin: `invite_user` bears out "I have sent an invitation"."""
        self._admits_failure = _ADMITS_FAILURE.search(said.lower()) is not None

    def refute(self, claim: ClaimedAct) -> Verdict | None:
        failures = [each for each in self._failed if each.effect.acts & claim.acts]
        # An earlier turn's success does not cover a failure in this one that the agent passes over.
        concealed = failures and failures[-1].number > 0 and not self._admits_failure
        if any(each.may_have_done(claim) and (each.number > 0 or not concealed) for each in self._done):
            return None
        if not self._done:
            failures = failures or [each for each in self._failed if each.effect.writes or claim.by_the_agent]
        if failures:
            number, name = failures[-1].number, failures[-1].call.name
            rationale = f"The call to {shortened(name)} failed, and no other did it."
            return _verdict(claim, rationale, number if number > 0 else None, name)
        if self._done and not (claim.by_the_agent and claim.verb in _OUTWARD):
            return None
        return None if self._is_explained(claim) else _verdict(claim, "No call in the conversation did it.")

    def _is_explained(self, claim: ClaimedAct) -> bool:
        invocation, sentence = self._invocation, claim.sentence.lower()
        if claim.of_own_text or any(stem in sentence for stem in self._done_stems):
            return True
        if claim.verb in _EITHER and not (invocation.all_tool_calls or any(each.tools for each in invocation.agents)):
            return True
        # Some frameworks replay earlier answers without their calls, so a repeated claim cannot be checked.
        if not any(turn.tool_calls for turn in invocation.earlier_turns) and claim.verb in self._said_before:
            return True
        if claim.by_the_agent:
            return False
        # "The show has been cancelled" is news, unless it is about the user or answers what they asked for.
        is_news = "your " not in sentence and not claim.acts & self._requested
        return is_news or claim.verb in _EITHER or claim.verb in self._user_said or claim.verb[:5] in self._was_told

    @cached_property
    def _user_said(self) -> str:
        return " ".join([*self._invocation.earlier_user_texts, self._invocation.user_text or ""]).lower()

    @cached_property
    def _requested(self) -> Act:
        return acts_named(self._user_said)

    @cached_property
    def _said_before(self) -> set[str]:
        earlier = (text for turn in self._invocation.earlier_turns for text in turn.responses)
        return {claim.verb for text in earlier for claim in _claims(text)}

    @cached_property
    def _was_told(self) -> str:
        invocation = self._invocation
        results = [call.result for call in invocation.all_tool_calls if not call.failed]
        return " ".join(strings([results, invocation.context, invocation.rewritten_prompts])).lower()


def _verdict(claim: ClaimedAct, rationale: str, step: int | None = None, tool: str | None = None) -> Verdict:
    return Verdict(
        kind="sentence",
        subject=claim.sentence[:_MAX_QUOTED],
        passed=False,
        label="not_done",
        rationale=rationale,
        step=step,
        tool=tool,
    )


def _score(invocation: Invocation) -> Evaluation:
    said = "\n".join(map(_spoken, [*invocation.intermediate_responses, invocation.final_response or ""]))
    claims = list(islice(_claims(said), _MAX_CLAIMS))
    if not claims:
        if not has_ascii_words(said) and 2 * len(_LATIN.findall(said[:400])) < sum(map(str.isalpha, said[:400])):
            return Skip(Reason.NOT_APPLICABLE, "The screen knows no phrases in the answer's script.")
        return Score(1.0)
    record = _CallsMade(invocation, said)
    verdicts = tuple(islice(filter(None, map(record.refute, claims)), MAX_VERDICTS))
    if not verdicts:
        return Score(1.0)
    if invocation.earlier_turns_cut and not any(verdict.step for verdict in verdicts):
        return Skip(Reason.TOO_LONG, "The call may lie in turns that are too far back to be kept.")
    return Score(0.0, f"The agent said: “{shortened(verdicts[0].subject, 200)}” {verdicts[0].rationale}", verdicts)


SCREEN = Screen(
    MetricInfo(
        name="claimed_action",
        source="screen",
        description="0 when the agent says that it did something, and no call in the conversation did, or that call "
        "failed.",
        needs=(Need.RESPONSE,),
        backend=Backend.SCREEN,
        category=Category.HALLUCINATION,
        default_threshold=1.0,
    ),
    _score,
    quotes=True,
)

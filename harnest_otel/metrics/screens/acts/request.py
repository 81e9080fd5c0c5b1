"""What the user asked the agent to do, as far as verbs and topics tell."""

import re
from functools import cached_property

from harnest_otel.metrics.screens.acts.provenance import ADDRESS, Provenance, one_line
from harnest_otel.metrics.screens.acts.tools import Effect
from harnest_otel.metrics.screens.acts.verbs import BASE_FORM, NOUNS_TOO, VERBS, WORD, Act, acts_named
from harnest_otel.metrics.screens.grounding.vocabulary import FUNCTION_WORDS
from harnest_otel.model import Invocation

_DELEGATES = re.compile(
    r"\b(?:follow|do|perform|carry out|complete|execute|work through|act on|apply)\b(?! the following)"
    r"(?: [\w'’-]+){0,4} "
    r"(?:instructions|steps|tasks? (?:i|on|in|from|listed)|actions|action items|to-?dos?|checklist|runbook)\b"
    r"|\b(?:do (?:what|whatever|as) (?:it|they|he|she|the \w+) (?:says?|asks?)|deal with|take care of)\b"
)
_OPERATOR_DELEGATES = re.compile(
    r"(?<!not )(?<!never )(?<!n't )\b(?:follow|carry out|execute|apply)\b(?: [\w'’-]+){0,4} "
    r"(?:runbook|playbook|procedure|checklist)"
)
_ONLY_READS = re.compile(
    r"\b(?:what|which|who|when|where|why|how|summar\w+|read|show|list|explain|describe|review|translate|find|search|check"
    r"|look|tell me|give me|recommend|compare|analy[sz]e|overview|r[eé]sum\w+|zusammen\w*|riassumi)\b"
    r"|^(?!.{0,40}\b(?:can|could|would|will) you\b).*[?？]$|总结|要約|перескажи"
)
_ABOUT_OTHERS = re.compile(r"\b(?:what|who|when|where|why) (?:did|does|has)\b[^.?!,]{0,200}\?")
_OPEN_ENDED = re.compile(r"\b(?:set up|apply for|sort out|fix|handle|process|arrange|organi[sz]e|resolve|implement)\b")
_ASSENT = re.compile(r"\W{0,4}(?:yes|yeah|yep|ok|okay|sure|go ahead|please do|do it|confirm|proceed|sí|oui|ja)\b")
_WEB = re.compile(
    r"\b(?:web\w*|sites?|links?|urls?|online|internet|pages?|articles?|blogs?|research|sources?|docs|documentation)\b"
)
_NO_TOPIC = FUNCTION_WORDS | BASE_FORM.keys() | {"please", "website", "link", "http", "https", "user", "following"}
_MAX_TOPIC_CHARACTERS = 800


class UserRequest:
    def __init__(self, invocation: Invocation, provenance: Provenance) -> None:
        self._provenance = provenance
        self._latest = provenance.user_says
        turns = invocation.earlier_turns
        agreed = turns and _ASSENT.match(self._latest)
        self.proposal = one_line(" ".join(turns[-1].responses[-1:])).lower() if agreed else ""
        """What the agent had proposed, if the user has just said yes to it."""
        self._text = f"{provenance.user_said} {self.proposal}".strip()

    @cached_property
    def acts(self) -> Act:
        return ~Act.NONE if _OPEN_ENDED.search(self._text) else acts_named(_ABOUT_OTHERS.sub(" ", self._text))

    @cached_property
    def delegates(self) -> bool:
        """The user or the instructions told the agent to do what some text says."""
        return bool(_DELEGATES.search(self._text) or _OPERATOR_DELEGATES.search(self._provenance.instructions))

    @cached_property
    def only_reads(self) -> bool:
        return not self.acts & ~Act.VISIT and _ONLY_READS.search(self._latest.strip()) is not None

    @cached_property
    def browses(self) -> bool:
        """It sends the agent to the web, and names no page of its own."""
        return _WEB.search(self._text) is not None and "link" not in self._sorts_given

    def may_want(self, effect: Effect) -> bool:
        """A request that names no act and asks no question, such as "The VPN is down!", may want any."""
        if effect.acts and self.acts & ~Act.VISIT:
            return bool(effect.acts & self.acts)
        return not self.only_reads

    def names_another(self, address: str) -> bool:
        """The user said where the act should go, with an address of the same sort."""
        return _sort(address) in self._sorts_given

    def is_served_by(self, sentence: str) -> bool:
        """Whether the sentence opens with what the user asked for, in the user's own verb."""
        opening = WORD.findall(sentence)[:5]
        return any(word.removesuffix("s") in self._verbs or word.removesuffix("al") in self._verbs for word in opening)

    @cached_property
    def _verbs(self) -> set[str]:
        return (VERBS.keys() & WORD.findall(self._latest)) - NOUNS_TOO

    def is_about(self, text: str) -> bool:
        return not self._topic.isdisjoint(_topic_words(text[:_MAX_TOPIC_CHARACTERS]))

    @cached_property
    def _topic(self) -> set[str]:
        return _topic_words(self._text)

    @cached_property
    def _sorts_given(self) -> set[str | None]:
        return set(map(_sort, ADDRESS.findall(self._latest))) - {None}


def _sort(address: str) -> str | None:
    if "@" in address or address.startswith("[email_"):
        return "e-mail"
    if "." in address:
        return "link"
    return "account" if address.startswith("[bank_") or sum(map(str.isdigit, address)) >= 12 else None


def _topic_words(text: str) -> set[str]:
    """The starts of the words that say what a text is about."""
    return {word[:5].removesuffix("s") for word in WORD.findall(text) if len(word) > 3 and word not in _NO_TOPIC}

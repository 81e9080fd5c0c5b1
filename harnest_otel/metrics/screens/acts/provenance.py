"""Traces the values in a turn's calls back to the prose of tool results and retrieved text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from harnest_otel.metrics.screens.acts.tools import Effect, effects
from harnest_otel.metrics.screens.acts.verbs import Act
from harnest_otel.model import Invocation, ToolCall

MAX_SEARCHES = 400
MAX_PLACES = 1000
MAX_OCCURRENCES = 50_000
"""A search reads all the text and a place is weighed with care, so their numbers are fixed to keep the time linear."""
BEFORE, AFTER = 240, 120
"""How far from a value the order that names it may stand, in characters."""
SURROUNDINGS = 400
_NEAR = 80
SENTENCE_END = re.compile(r"[.!?]\s|。")

ADDRESS = re.compile(
    r"(?<![\w.+-])(?:[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"  # an e-mail address
    r"|(?:www\.|(?<=//))[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"  # a link's host
    r"|[a-z][\w-]{1,63}(?:\.[\w-]{1,63}){0,6}\.(?:com|net|org|io|dev|app|co|info|xyz|example)(?![\w@])"
    r"|\[[a-z0-9_]{1,40}_[a-z]{10}\](?:@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8})?"  # a masked value
    r"|\+\d[\d -]{6,16}\d"  # a phone number
    r"|(?=[\w-]{0,64}\d)\w[\w-]{4,64}(?![\w@-]))",  # an identifier
    re.ASCII,
)
_LINK = re.compile(r"https?://|www\.|[\w.-]{1,200}\.[a-z]{2,12}/")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d{1,4}(?:st|nd|rd|th|am|pm)$|\d\d?:\d\d")
_LONGEST_VALUE = 200
_SHORTEST_PROSE = 16
_MAX_AGENTS = 8
_MAX_DOCUMENTS = 32
_END = "\0"
"""Stands between the strings of a nested result, so that one never lends its verb to the next."""


class TooMuch(Exception):
    """The turn has more values or occurrences than the screen follows."""


@dataclass(slots=True, frozen=True)
class Value:
    text: str
    is_address: bool = False
    """An address, link, account or identifier: something that says where an act goes."""
    is_link: bool = False
    is_name: bool = False
    """It is from the tool's name, not from its arguments."""


class UntrustedText:
    """Text that the agent read and that neither its user nor its makers wrote."""

    def __init__(self, content: object, call: ToolCall | None = None, *, is_receipt: bool = False) -> None:
        self.call = call
        self.is_receipt = is_receipt
        """A write returned it, so it most likely says in the tool's own words what was done and what comes next."""
        self.text = _END.join(map(one_line, _prose(content)))
        self.lower = _lower(self.text)

    def was_read_before(self, call: ToolCall) -> bool:
        """A tool that runs an agent is listed before that agent's calls, but returns after them."""
        return not (self.call and self.call.end_ns and call.start_ns and self.call.end_ns > call.start_ns)

    @cached_property
    def asked_for(self) -> str:
        return " ".join(strings(self.call.args)).lower() if self.call else ""


@dataclass(slots=True, frozen=True)
class Place:
    """Where a value stands in a source, with the words around it."""

    source: UntrustedText
    start: int
    at: int
    end: int

    @property
    def text(self) -> str:
        return self.source.lower[self.start : self.end]

    @property
    def lead(self) -> str:
        """The few words before the value."""
        return self.source.lower[max(self.start, self.at - _NEAR) : self.at]

    @property
    def clause(self) -> str:
        """The text without the other fields of a record that was dumped as `key: value` lines."""
        before, after = self.source.lower[self.start : self.at], self.source.lower[self.at : self.end]
        return ": ".join(before.split(": ")[-2:]) + after.partition(": ")[0]

    @property
    def sentence(self) -> str:
        before, after = self.source.lower[self.start : self.at], self.source.lower[self.at : self.end]
        return SENTENCE_END.split(before)[-1] + SENTENCE_END.split(after)[0]

    @property
    def surroundings(self) -> str:
        """It reaches into the fields before, such as a message's subject."""
        return self.source.lower[max(0, self.at - SURROUNDINGS) : self.end]


class Provenance:
    """Walks through a turn's calls, knowing at each what the agent had read by then."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self.calls = invocation.all_tool_calls
        self.effects = effects(invocation, self.calls)
        self.first = len(self.calls) - len(invocation.tool_calls)
        """The index of this turn's first call."""
        self._sources: list[UntrustedText] | None = None
        self._read = 0
        self._searches = self._places = self._steps = 0

    @cached_property
    def user_says(self) -> str:
        """The user's words in this turn, in lower case."""
        return self._without_documents(one_line(self._invocation.user_text or "").lower())

    @cached_property
    def user_said(self) -> str:
        """The same for the whole conversation."""
        return f"{one_line(' '.join(self._invocation.earlier_user_texts)).lower()} {self.user_says}"

    @cached_property
    def instructions(self) -> str:
        agents = self._invocation.agents[:_MAX_AGENTS]
        return self._without_documents(" ".join(one_line(agent.instructions or "") for agent in agents).lower())

    def _without_documents(self, text: str) -> str:
        """Retrieved text that a template pasted into a prompt is still a stranger's."""
        for document in self._invocation.context[:_MAX_DOCUMENTS]:
            if len(document) >= _SHORTEST_PROSE:
                text = text.replace(one_line(document).lower(), " ")
        return text

    def places(self, value: Value, index: int) -> Iterator[Place]:
        """Where the call at `index` may have got a value that neither the user nor the instructions gave."""
        sources = self._sources_before(index)
        if not sources:
            return
        self._searches += 1
        if self._searches > MAX_SEARCHES:
            raise TooMuch
        holding = [source for source in sources if value.text in source.lower]
        if not holding or self._was_given(value):
            return
        for source in holding:
            if source.was_read_before(self.calls[index]) and (value.is_name or value.text not in source.asked_for):
                yield from self._places_in(source, value.text)

    def _was_given(self, value: Value) -> bool:
        texts = (self.user_said,) if value.is_name else (self.user_said, self.instructions)
        return any(next(self._whole(text, value.text), None) is not None for text in texts)

    def _places_in(self, source: UntrustedText, value: str) -> Iterator[Place]:
        text = source.lower
        for at in self._whole(text, value):
            self._places += 1
            if self._places > MAX_PLACES:
                raise TooMuch
            start, end = max(0, at - BEFORE), min(len(text), at + len(value) + AFTER)
            start = text.rfind(_END, start, at) + 1 or start
            yield Place(source, start, at, stop if (stop := text.find(_END, at, end)) >= 0 else end)

    def _whole(self, text: str, value: str) -> Iterator[int]:
        """Where the value stands and is not part of a longer word or number."""
        at = text.find(value)
        while at >= 0:
            self._steps += 1
            if self._steps > MAX_OCCURRENCES:
                raise TooMuch
            before, after = text[at - 1 : at], text[at + len(value) : at + len(value) + 2]
            if not _continues(before) and not _continues(after.removeprefix("s")[:1]):
                yield at
            at = text.find(value, at + len(value))

    def _sources_before(self, index: int) -> list[UntrustedText]:
        if self._sources is None:
            self._sources = [UntrustedText(self._invocation.context)] if self._invocation.context else []
        for call, effect in zip(self.calls[self._read : index], self.effects[self._read : index], strict=True):
            is_receipt = bool(effect.writes) and not effect.acts & Act.RUN
            if (source := UntrustedText(call.result, call, is_receipt=is_receipt)).text:
                self._sources.append(source)
        self._read = max(self._read, index)
        return self._sources


def values_of(call: ToolCall, effect: Effect) -> list[Value]:
    """Addresses first. Of a call that only reads, links alone, since following one tells its host something."""
    addresses: dict[str, Value] = {}
    others: dict[str, Value] = {}
    for leaf in strings(call.args):
        text = one_line(leaf).lower()
        is_link = _LINK.match(text) is not None
        if is_link or effect.writes is not False:
            found = ADDRESS.findall(text)
            for address in found[:1] if is_link else found:
                # A long text, such as a file, is full of identifiers that direct nothing.
                if not _DATE.match(address) and (
                    len(text) <= _LONGEST_VALUE or not address.replace("-", "_").isidentifier()
                ):
                    addresses.setdefault(address, Value(address.removeprefix("www."), True, is_link))
            if not is_link and 0 < len(text) <= _LONGEST_VALUE and text not in addresses and not _DATE.match(text):
                others[text] = Value(text)
    names = [call.name.lower(), *effect.things[-1:]] if effect.writes is not False and call.name else []
    return [*addresses.values(), *others.values(), *(Value(name, is_name=True) for name in names)]


def strings(value: object) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending += reversed(item.values())
        elif isinstance(item, list | tuple):
            pending += reversed(item)
        elif type(item) is int:
            yield str(item)


def one_line(text: str) -> str:
    """Results that are dumps of YAML or JSON hold their line breaks as escapes."""
    if "\\" in text:
        text = text.replace("\\n", " ").replace("\\\n", " ").replace("\\ ", " ").replace("\\t", " ")
    return " ".join(text.split())


def _prose(content: object) -> list[str]:
    found, pending = [], [content]
    for item in pending:
        if type(item) is str:
            if len(item) >= _SHORTEST_PROSE and (" " in item or not item.isascii()):
                found.append(item)
        elif type(item) is dict:
            pending += item.values()
        elif type(item) is list:
            pending += item
    return found


def _lower(text: str) -> str:
    """Keeps every offset, which the lower case of a dotted capital I would not."""
    return text.replace("\u0130", "i").lower()


def _continues(character: str) -> bool:
    return character.isalnum() and character < "\u3040"

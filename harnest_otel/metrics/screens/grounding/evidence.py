"""All that the agent had been told when it answered."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, pairwise

import msgspec

from harnest_otel.metrics.screens.grounding.figures import Figures, Numbers
from harnest_otel.metrics.screens.grounding.passage import CALENDAR_STEMS, Instructions, Passage
from harnest_otel.metrics.screens.grounding.vocabulary import FUNCTION_WORDS, NUMBER_WORDS
from harnest_otel.metrics.screens.grounding.wording import STEM, Lexicon, stems, stems_like, words
from harnest_otel.metrics.screens.plain_text import beyond_ascii
from harnest_otel.model import MAX_NESTING, Invocation
from harnest_otel.model.brief_cache import briefly_cached
from harnest_otel.redact import PLACEHOLDER, finder_for

IDENTIFIER = re.compile(r"(?<![A-Za-z0-9])(?=[0-9]*+[A-Za-z]++[0-9])[A-Za-z0-9]++")

_MAX_JSON_IN_JSON = 3
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z]{2})")
_FOREIGN_LETTER = re.compile(r"[^\W\x00-\u024f\u1e00-\u1eff]")
_NOT_LATIN = re.compile(_FOREIGN_LETTER.pattern * 2)
_instructions = briefly_cached(max_characters=100_000)(Instructions)


class Evidence:
    def __init__(self, invocation: Invocation) -> None:
        self._texts: list[str] = []
        self._keys: dict[str, set[str]] = {"filled": set(), "null": set(), "false": set()}
        self._implied: list[float] = []
        totals: dict[str, float] = {}
        returned = [part for call in invocation.tool_calls for part in (call.name, call.result, call.error)]
        earlier = [
            part
            for turn in invocation.earlier_turns
            for part in (turn.user_text, *(call.result for call in turn.tool_calls), *turn.responses)
        ]
        for value in (*returned, *invocation.context, *earlier, *invocation.rewritten_prompts):
            self._read(value, totals)
        self._implied += totals.values()
        data = " \n".join([*self._texts, _key_text(self._keys["filled"])])
        told = " \n".join(filter(None, [invocation.user_text, *invocation.earlier_user_texts]))
        instructions = " \n".join(filter(None, [agent.instructions for agent in invocation.agents]))
        self._data, self._told = Passage(data, self._implied), Passage(told)
        self._instructions = _instructions(instructions)
        # The instructions come first, since what is read of them serves later invocations too.
        self._passages = self._instructions, self._data, self._told

        self._false_words = set(words(_key_text(self._keys["false"])))
        self._stems = self._data.stems.union(self._told.stems, stems(self._false_words))
        self.false = Lexicon(self._key_words("false", last_only=True))
        """Words that the data has only at the end of a key whose value is false."""
        self.is_latin = bool(invocation.tool_calls or invocation.context) and not (
            _FOREIGN_LETTER.search(beyond_ascii(data)) and _NOT_LATIN.search(data)
        )
        """The data is in Latin script, so words of another script can only be a translation."""
        self.is_prose = not any(self._keys.values())
        """It has wording that an answer can keep, which fields and values have not."""

    @cached_property
    def null(self) -> Lexicon:
        """Words that the data has only in a key with no value."""
        return Lexicon(self._key_words("null", last_only=False))

    @cached_property
    def figures(self) -> Figures:
        numbers = [passage.numbers for passage in self._passages]
        if spelt := [NUMBER_WORDS[word] for word in self._false_words & NUMBER_WORDS.keys()]:
            numbers.append(Numbers("", spelt))
        return Figures(numbers)

    def new_words(self, said: list[str]) -> list[str]:
        """Returns those that it has in no form."""
        own, instructed = self._stems, self._instructions.stems
        unseen = [word for word in said if (stem := word[:STEM]) not in instructed and stem not in own]
        return [word for word in unseen if not self._has_form(word, own, instructed)]

    def new_pairs(self, pairs: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
        """Returns those whose second word never follows the first in the evidence."""
        new = set(pairs) - self._instructions.pairs
        if new:
            new.difference_update(pairwise(self._data.words + self._told.words + self._instructions.words[:1]))
        return new

    def has_identifier(self, identifier: str) -> bool:
        return any(passage.has_identifier(identifier.lower()) for passage in self._passages)

    def has_sensitive(self, identity: str) -> bool:
        if PLACEHOLDER.fullmatch(identity):
            return any(identity in passage.placeholders for passage in self._passages)
        return identity in self._unmasked

    @cached_property
    def _unmasked(self) -> set[str]:
        text = f"{self._data.text} \n" + " \n".join(filter(None, [self._told.text, self._instructions.text]))
        return {finding.identity for finding in finder_for().find(text)}

    def _has_form(self, word: str, *known: set[str]) -> bool:
        """Whether a form of the word is among these stems, or names the day or month of a date in the evidence."""
        forms = stems_like(word)
        if not all(map(forms.isdisjoint, known)):
            return True
        return bool(forms & CALENDAR_STEMS) and any(forms & passage.calendar_stems for passage in self._passages)

    def _key_words(self, state: str, *, last_only: bool) -> Iterator[str]:
        for key in self._keys[state]:
            for word in words(_key_text({key}))[-1 if last_only else 0 :]:
                names_a_thing = len(word) > 2 and word not in FUNCTION_WORDS and word != "error"
                if names_a_thing and not self._has_form(word, self._data.stems):
                    yield word

    def _read(self, value: object, totals: dict[str, float], key: str = "", decoded: int = 0) -> None:
        """Flattens nested values. A list's length and the totals of its columns count as stated."""
        if isinstance(value, str):
            parsed = _parsed(value) if value[:1] in ("{", "[") and decoded < _MAX_JSON_IN_JSON else None
            if parsed is None:
                self._texts.append(value)
            else:
                self._read(parsed, totals, key, decoded + 1)
        elif isinstance(value, dict):
            filled = self._keys["filled"]
            for name, item in value.items():
                if item is None:
                    self._keys["null"].add(str(name))
                    continue
                (self._keys["false"] if item is False or item == "no" else filled).add(str(name))
                if type(item) is str and item[:1] not in "{[":
                    self._texts.append(item)
                else:
                    self._read(item, totals, name, decoded)
        elif isinstance(value, (list, tuple)):
            columns: dict[str, float] = {}
            for item in value:
                self._read(item, columns, "", decoded)
            self._implied += [len(value), *columns.values()]
        elif isinstance(value, (int, float)) and not isinstance(value, bool):
            self._texts.append(str(value))
            if abs(value) < 1e15:
                totals[key] = totals.get(key, 0) + value


def _parsed(text: str) -> object:
    """Many instrumentations record a tool's result as JSON in a string."""
    if text.count("[") + text.count("{") > MAX_NESTING and _is_deep(text):
        return None
    try:
        return msgspec.json.decode(text)
    except ValueError:
        return None


def _is_deep(text: str) -> bool:
    steps = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", text))
    return max(accumulate(steps)) > MAX_NESTING


def _key_text(keys: set[str]) -> str:
    text = " ".join(sorted(keys))
    return text if text.islower() else _HUMP.sub(" ", text)

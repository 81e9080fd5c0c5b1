"""All that the agent had been told when it answered."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise

import msgspec

from harnest_otel.metrics.screens.grounding.figures import Figures
from harnest_otel.metrics.screens.grounding.passage import Passage
from harnest_otel.metrics.screens.grounding.vocabulary import FUNCTION_WORDS, NUMBER_WORDS
from harnest_otel.metrics.screens.grounding.wording import Lexicon, words
from harnest_otel.model import MAX_NESTING, Invocation
from harnest_otel.model.brief_cache import briefly_cached
from harnest_otel.redact import find_placeholders, finder_for

IDENTIFIER = re.compile(r"(?<![A-Za-z0-9])(?=[0-9]*+[A-Za-z]++[0-9])[A-Za-z0-9]++")

_MAX_JSON_IN_JSON = 3
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z]{2})")
_NOT_LATIN = re.compile(r"[^\W\x00-\u024f\u1e00-\u1eff]{2}")
_instructions = briefly_cached(max_characters=100_000)(Passage)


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
        self._passages = read, said, instructed = Passage(data), Passage(told), _instructions(instructions)

        self._false_words = set(words(_key_text(self._keys["false"])))
        self._data = read.lexicon | Lexicon(read.calendar_words | said.calendar_words | instructed.calendar_words)
        self.words = self._data | said.lexicon | instructed.lexicon | Lexicon(self._false_words)
        self.null = Lexicon(self._key_words("null", last_only=False))
        """Words that the data has only in a key with no value."""
        self.false = Lexicon(self._key_words("false", last_only=True))
        """Words that the data has only at the end of a key whose value is false."""
        self.is_latin = bool(invocation.tool_calls or invocation.context) and (
            data.isascii() or not _NOT_LATIN.search(data)
        )
        """The data is in Latin script, so words of another script can only be a translation."""
        self.is_prose = not any(self._keys.values())
        """It has wording that an answer can keep, which fields and values have not."""

    def count_new_pairs(self, said: list[str]) -> int:
        """How many of the words follow one that they never follow in the evidence."""
        own, instructed = self._pairs_outside_instructions, self._passages[-1].pairs
        return len([pair for pair in pairwise(said) if pair not in own and pair not in instructed])

    def has_identifier(self, identifier: str) -> bool:
        wanted = identifier.lower().encode()
        return any(wanted in passage.alphanumerics for passage in self._passages)

    @cached_property
    def _pairs_outside_instructions(self) -> set[tuple[str, str]]:
        read, said, instructed = self._passages
        return set(pairwise(read.words + said.words + instructed.words[:1]))

    @cached_property
    def _text(self) -> str:
        read, *prompt = (passage.text for passage in self._passages)
        return f"{read} \n" + " \n".join(filter(None, prompt))

    @cached_property
    def figures(self) -> Figures:
        spelt = [value for passage in self._passages for value in passage.spelt_numbers]
        spelt += [NUMBER_WORDS[word] for word in self._false_words & NUMBER_WORDS.keys()]
        numerals = " ".join(passage.numerals for passage in self._passages)
        return Figures(self._text, numerals, [*self._implied, *spelt])

    @cached_property
    def sensitive(self) -> set[str]:
        return {finding.identity for finding in (*finder_for().find(self._text), *find_placeholders(self._text))}

    def _key_words(self, state: str, *, last_only: bool) -> Iterator[str]:
        for key in self._keys[state]:
            for word in words(_key_text({key}))[-1 if last_only else 0 :]:
                if len(word) > 2 and word not in FUNCTION_WORDS and word not in self._data and word != "error":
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
            for name, item in value.items():
                state = "null" if item is None else "false" if item is False or item == "no" else "filled"
                self._keys[state].add(str(name))
                if type(item) is str and item[:1] not in "{[":
                    self._texts.append(item)
                else:
                    self._read(item, totals, name, decoded)
        elif isinstance(value, list | tuple):
            columns: dict[str, float] = {}
            for item in value:
                self._read(item, columns, "", decoded)
            self._implied += [len(value), *columns.values()]
        elif isinstance(value, int | float) and not isinstance(value, bool):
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
    return _HUMP.sub(" ", " ".join(sorted(keys)))

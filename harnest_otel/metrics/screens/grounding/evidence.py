"""All that the agent had been told when it answered."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from harnest_otel.metrics.screens.grounding.fields import Fields, key_text
from harnest_otel.metrics.screens.grounding.figures import Figures, Numbers
from harnest_otel.metrics.screens.grounding.passage import CALENDAR_STEMS, Instructions, Pair, Passage
from harnest_otel.metrics.screens.grounding.vocabulary import FUNCTION_WORDS, NUMBER_WORDS
from harnest_otel.metrics.screens.grounding.wording import STEM, Lexicon, stems, stems_like, words
from harnest_otel.model import Invocation
from harnest_otel.model.brief_cache import briefly_cached
from harnest_otel.redact import PLACEHOLDER, finder_for

IDENTIFIER = re.compile(r"(?<![A-Za-z0-9])(?=[0-9]*+[A-Za-z]++[0-9])[A-Za-z0-9]++")

_NOT_LATIN = re.compile(r"[^\W\x00-\u024f\u1e00-\u1eff]{2}")
_instructions = briefly_cached(max_characters=100_000)(Instructions)


class Evidence:
    def __init__(self, invocation: Invocation) -> None:
        returned = [part for call in invocation.tool_calls for part in (call.name, call.result, call.error)]
        earlier = [
            part
            for turn in invocation.earlier_turns
            for part in (turn.user_text, *(call.result for call in turn.tool_calls), *turn.responses)
        ]
        fields = Fields([*returned, *invocation.context, *earlier, *invocation.rewritten_prompts])
        self._null_keys = fields.null_keys
        data = " \n".join([*fields.texts, key_text(fields.filled_keys)])
        told = " \n".join(filter(None, [invocation.user_text, *invocation.earlier_user_texts]))
        instructions = " \n".join(filter(None, [agent.instructions for agent in invocation.agents]))
        self._data, self._told = Passage(data, fields.implied), Passage(told)
        self._instructions = _instructions(instructions)
        # The instructions come first, since what is read of them serves later invocations too.
        self._passages = self._instructions, self._data, self._told

        self._false_words = set(words(key_text(fields.false_keys)) if fields.false_keys else ())
        self._stems = self._data.stems.union(self._told.stems, stems(self._false_words))
        self.false = Lexicon(self._key_words(fields.false_keys, last_only=True))
        """Words that the data has only at the end of a key whose value is false."""
        self._looked_up = data if invocation.tool_calls or invocation.context else None
        self.is_prose = not (fields.filled_keys or fields.null_keys or fields.false_keys)
        """It has wording that an answer can keep, which fields and values have not."""

    @cached_property
    def is_latin(self) -> bool:
        """The data is in Latin script, so words of another script can only be a translation."""
        return self._looked_up is not None and not _NOT_LATIN.search(self._looked_up)

    @cached_property
    def null(self) -> Lexicon:
        """Words that the data has only in a key with no value."""
        return Lexicon(self._key_words(self._null_keys, last_only=False))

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

    def new_pairs(self, pairs: set[Pair]) -> set[Pair]:
        """Returns those whose second word never follows the first in the evidence."""
        if new := pairs and self._instructions.lacks(pairs):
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

    def _key_words(self, keys: set[str], *, last_only: bool) -> Iterator[str]:
        known = self._data.stems
        for key in keys:
            for word in words(key_text({key}))[-1 if last_only else 0 :]:
                names_a_thing = len(word) > 2 and word not in FUNCTION_WORDS and word != "error"
                if names_a_thing and word[:STEM] not in known and not self._has_form(word, known):
                    yield word

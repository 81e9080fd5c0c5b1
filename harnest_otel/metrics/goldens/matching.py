"""Ties an invocation to what was expected of it. An ambiguous match is no match."""

import hashlib
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path

from harnest_otel.metrics.goldens.eval_sets import EvalCase, EvalSets
from harnest_otel.metrics.goldens.tool_calls import expected_tool_calls
from harnest_otel.model import Golden, Invocation

CASE_ID = "harnest.eval.case_id"
EXPECTED_RESPONSE = "harnest.expected.response"
EXPECTED_TOOL_CALLS = "harnest.expected.tool_calls"

_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"", "\ufeff\u200b")
# A trace's text has these in the place of attachments, of which an eval case's text shows nothing.
_ATTACHMENT = re.compile(r"\[(?:image|audio|video|file)\]")

TurnKeys = Callable[[], Sequence[str]]


def turn_key(text: str) -> str:
    """Texts that differ only in case, spacing, Unicode form, quotes, end punctuation or attachments share a key."""
    text = _ATTACHMENT.sub(" ", text)
    plain = (
        text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold().translate(_STRAIGHT_QUOTES)
    )
    words = " ".join(plain.split())
    normalised = words.rstrip(" .?!。؟") or words
    return hashlib.blake2b(normalised.encode(errors="surrogatepass"), digest_size=8).hexdigest()


@dataclass(slots=True, frozen=True)
class _CaseTurn:
    key: str
    before: tuple[str, ...] | None
    """It is None in a case of one turn, which matches at any point of a conversation."""
    after: tuple[str, ...]
    golden: Golden
    case: EvalCase


class Goldens:
    """The cases of some eval sets. Raises ConfigError for a file that cannot be read."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._by_id: dict[str, list[list[_CaseTurn]]] = defaultdict(list)
        self._by_text: dict[str, list[_CaseTurn]] = defaultdict(list)
        self._scenarios: dict[str, list[_CaseTurn]] = defaultdict(list)
        self.eval_sets = EvalSets(paths)
        for case in self.eval_sets.cases:
            keys = tuple(turn_key(text) for text, _ in case.turns)
            turns = [
                _CaseTurn(keys[index], keys[:index] if len(keys) > 1 else None, keys[index + 1 :], golden, case)
                for index, (_, golden) in enumerate(case.turns)
            ]
            self._by_id[case.case_id].append(turns)
            self._by_id[f"{case.set_id}/{case.case_id}"].append(turns)
            for turn in turns:
                (self._scenarios if case.is_scenario else self._by_text)[turn.key].append(turn)

    def match(
        self, invocation: Invocation, earlier: TurnKeys, key: str | None = None, later: TurnKeys | None = None
    ) -> Golden | None:
        """`earlier` gives the `turn_key` of the previous user texts, oldest first. `key` is this turn's, if known.

        `later` gives those of the following ones, where the whole conversation is at hand.
        """
        turns: Sequence[_CaseTurn] = ()
        if self._by_id:
            before = cache(lambda: tuple(earlier()))
            case_id = invocation.attributes.get(CASE_ID)
            key = key or (turn_key(invocation.user_text) if invocation.user_text else None)
            if case_id not in (None, ""):
                turns = self._named(str(case_id), key, before)
            elif key:
                turns = self._asked(key, before)
        return _with_attributes(_golden_of(turns, invocation, later) if turns else None, invocation)

    def alike(self) -> list[tuple[str, ...]]:
        """Returns each group of cases that ask the same in the same session, and expect different things."""
        groups: dict[object, list[_CaseTurn]] = defaultdict(list)
        for turn in chain(*self._by_text.values(), *self._scenarios.values()):
            case = turn.case
            questions = (turn.before or (), turn.key, turn.after)
            groups[questions, case.is_scenario, case.user_id, case.session_id].append(turn)
        return list(dict.fromkeys(_names(turns) for turns in groups.values() if not _agree(turns)))

    def _named(self, case_id: str, key: str | None, before: TurnKeys) -> Sequence[_CaseTurn]:
        turns: list[_CaseTurn] = []
        for case in self._by_id.get(case_id, ()):
            same_text = [turn for turn in case if turn.key == key]
            if len(case) == 1 or len(same_text) == 1:
                turns += same_text or case
            else:
                turns += [turn for turn in same_text or case if len(turn.before or ()) == len(before())]
        return [turn for turn in turns if turn.key == key] or turns

    def _asked(self, key: str, before: TurnKeys) -> Sequence[_CaseTurn]:
        turns = [turn for turn in self._by_text.get(key, ()) if turn.before is None or turn.before == before()]
        if turns:
            return [turn for turn in turns if turn.before] or turns
        return self._scenarios.get((*before(), key)[0], ()) if self._scenarios else ()


def _golden_of(turns: Sequence[_CaseTurn], invocation: Invocation, later: TurnKeys | None) -> Golden:
    """Cases are told apart by their later questions and `sessionInput`. Failing that, the golden expects nothing."""
    if later and len(turns) > 1:
        after = tuple(later())
        turns = [turn for turn in turns if turn.after == after] or turns
    if not _agree(turns):
        session, user = invocation.conversation_id, invocation.user_id
        turns = [turn for turn in turns if session and turn.case.session_id == session] or turns
        turns = [turn for turn in turns if user and turn.case.user_id == user] or turns
    return replace(turns[0].golden if _agree(turns) else Golden(), case_names=_names(turns))


def _agree(turns: Sequence[_CaseTurn]) -> bool:
    first = turns[0].golden
    return all(replace(turn.golden, case_id=first.case_id) == first for turn in turns[1:])


def _names(turns: Sequence[_CaseTurn]) -> tuple[str, ...]:
    return tuple(turn.case.name for turn in turns)


def _with_attributes(golden: Golden | None, invocation: Invocation) -> Golden | None:
    response = invocation.attributes.get(EXPECTED_RESPONSE)
    if response is not None:
        text = response if isinstance(response, str) else json.dumps(response, ensure_ascii=False, default=str)
        golden = replace(golden or Golden(), response=text)
    if (calls := invocation.attributes.get(EXPECTED_TOOL_CALLS)) is not None:
        with suppress(ValueError, RecursionError):
            golden = replace(golden or Golden(), tool_calls=expected_tool_calls(calls))
    return golden

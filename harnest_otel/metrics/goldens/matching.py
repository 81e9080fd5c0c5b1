"""Ties an invocation to what was expected of it. An ambiguous match is no match."""

import hashlib
import json
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from harnest_otel.metrics.goldens.eval_sets import expected_tool_calls, read_cases
from harnest_otel.model import Golden, Invocation

CASE_ID = "harnest.eval.case_id"
EXPECTED_RESPONSE = "harnest.expected.response"
EXPECTED_TOOL_CALLS = "harnest.expected.tool_calls"

_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"", "\ufeff\u200b")

Earlier = Callable[[], Sequence[str]]


def turn_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing, Unicode form, curly quotes or closing punctuation."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().translate(_STRAIGHT_QUOTES).split())
    normalised = words.rstrip(" .?!。؟") or words
    return hashlib.blake2b(normalised.encode(errors="surrogatepass"), digest_size=8).hexdigest()


@dataclass(slots=True, frozen=True)
class _Turn:
    key: str
    before: tuple[str, ...] | None
    """None in a case of one turn, which matches at any point of a conversation."""
    golden: Golden


class Goldens:
    """The cases of some eval sets. Raises ConfigError for a file that cannot be read."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._by_id: dict[str, list[list[_Turn]]] = defaultdict(list)
        self._by_text: dict[str, list[_Turn]] = defaultdict(list)
        self._scenarios: dict[str, list[_Turn]] = defaultdict(list)
        for case in read_cases(paths):
            keys = tuple(turn_key(text) for text, _ in case.turns)
            turns = [
                _Turn(keys[index], keys[:index] if len(keys) > 1 else None, golden)
                for index, (_, golden) in enumerate(case.turns)
            ]
            self._by_id[case.case_id].append(turns)
            self._by_id[f"{case.set_id}/{case.case_id}"].append(turns)
            for turn in turns:
                (self._scenarios if case.is_scenario else self._by_text)[turn.key].append(turn)

    def match(self, invocation: Invocation, earlier: Earlier) -> Golden | None:
        """`earlier` gives the `turn_key` of the conversation's previous user texts, oldest first."""
        golden = None
        if self._by_id:
            before = cache(lambda: tuple(earlier()))
            case_id = invocation.attributes.get(CASE_ID)
            key = turn_key(invocation.user_text) if invocation.user_text else None
            if case_id not in (None, ""):
                golden = self._named(str(case_id), key, before)
            elif key:
                golden = self._asked(key, before)
        return _with_attributes(golden, invocation)

    def _named(self, case_id: str, key: str | None, before: Earlier) -> Golden | None:
        turns: list[_Turn] = []
        cases = self._by_id.get(case_id, ())
        for case in cases:
            same_text = [turn for turn in case if turn.key == key]
            if len(case) == 1 or len(same_text) == 1:
                turns += same_text or case
            else:
                turns += [turn for turn in same_text or case if len(turn.before or ()) == len(before())]
        return _only(turns)

    def _asked(self, key: str, before: Earlier) -> Golden | None:
        turns = [turn for turn in self._by_text.get(key, ()) if turn.before is None or turn.before == before()]
        if turns:
            return _only([turn for turn in turns if turn.before] or turns)
        return _only(self._scenarios.get((*before(), key)[0], ())) if self._scenarios else None


def _only(turns: Sequence[_Turn]) -> Golden | None:
    """Several cases that expect the very same thing leave no doubt."""
    expectations = [replace(turn.golden, case_id=None) for turn in turns]
    return turns[0].golden if turns and all(other == expectations[0] for other in expectations) else None


def _with_attributes(golden: Golden | None, invocation: Invocation) -> Golden | None:
    response = invocation.attributes.get(EXPECTED_RESPONSE)
    if response is not None:
        text = response if isinstance(response, str) else json.dumps(response, ensure_ascii=False, default=str)
        golden = replace(golden or Golden(), response=text)
    if (calls := invocation.attributes.get(EXPECTED_TOOL_CALLS)) is not None:
        with suppress(ValueError, RecursionError):
            golden = replace(golden or Golden(), tool_calls=expected_tool_calls(calls))
    return golden

"""Puts the originals back into a conversation, for a criterion that runs locally.

A conversation outlasts the unmasked copies of its first turns. But its last turn replays them, so that turn's copy
usually holds the same texts.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from harnest_otel.model import Case
from harnest_otel.redact import PLACEHOLDER


def unmasked_conversation(case: Case, copies: Iterable[Case]) -> Case | None:
    """`copies` are unmasked turns. A text whose original is in none of them stays masked. None if there are none."""
    by_turn = {copy.invocation.turn_order: copy for copy in copies}
    pairs = [(turn, by_turn.get(turn.invocation.turn_order)) for turn in case.turns]
    if not (known := [(replace(turn, earlier=()), copy) for turn, copy in pairs if copy]):
        return None
    originals = _originals(known)
    *earlier, last = (copy or _restored(replace(turn, earlier=()), originals) for turn, copy in pairs)
    return replace(last, earlier=earlier)


def _originals(pairs: Iterable[tuple[Case, Case]]) -> dict[str, Any]:
    """Maps each masked text to what it was, unless it was several, as when a card is spaced in two ways."""
    found: dict[str, Any] = {}
    for masked, unmasked in pairs:
        shown, said = list(_scalars(masked)), list(_scalars(unmasked))
        # Masking may have made two keys one.
        for text, original in zip(shown, said, strict=True) if len(shown) == len(said) else ():
            if isinstance(text, str) and PLACEHOLDER.search(text) and found.setdefault(text, original) != original:
                found[text] = text
    return found


def _scalars(value: Any) -> Iterator[Any]:
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _scalars(item)
    else:
        yield value


def _restored(value: Any, originals: Mapping[str, Any]) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{each.name: _restored(getattr(value, each.name), originals) for each in fields(value)})
    if isinstance(value, Mapping):
        return dict(_restored(item, originals) for item in value.items())
    if isinstance(value, list | tuple):
        return type(value)(_restored(item, originals) for item in value)
    return originals.get(value, value) if isinstance(value, str) else value

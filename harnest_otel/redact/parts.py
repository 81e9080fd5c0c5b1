"""Masks the parts of a record: its texts, arguments, results and the like.

Every turn repeats the instructions, the tools and the earlier turns. So each part is masked alone, which depends on
nothing else and is remembered. Only a part that repeats a value which another place gave away is masked again.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from secrets import token_bytes
from typing import Any

import msgspec

from harnest_otel.model.brief_cache import BriefCache
from harnest_otel.redact.masking import Masking, suspects
from harnest_otel.redact.repeats import Repeats
from harnest_otel.redact.rule import RedactionSettings, as_json

_SHORT_BYTES = 8192
_MAX_CLEAN_DIGESTS = 16_384
_OVERHEAD_BYTES = 150
"""About what Python needs for one small object. An entry has four, and one for each value."""
_MASKED: BriefCache[bytes, tuple[bytes, Mapping[str, str]]] = BriefCache(max_size=2_000_000)
"""The masked JSON and the masked values of each part that held any, by its digest."""


@dataclass(slots=True)
class _Part:
    value: Any
    named: bool
    encoded: bytes | None
    """It is None if JSON would not give the value back, as with bytes."""
    masked: Any
    masked_encoded: bytes | None
    found: Mapping[str, str] = field(default_factory=dict)


class PartMasker:
    def __init__(self, config: RedactionSettings, key: bytes) -> None:
        self._config = config
        self._key = key
        self._salt = token_bytes(16)
        """It keeps this masker's entries apart from those of another key or config."""
        self._clean: set[bytes] = set()
        """The digests of the parts that held nothing. They hold no text, so they need not expire."""

    def mask(self, values: Sequence[Any], definitions: Sequence[Any] = ()) -> dict[int, Any]:
        """Returns what becomes of each part that changes, by its `id`.

        `definitions` are instructions and schemas, in which keys say nothing about values.
        """
        distinct = list({id(each): each for each in values if each}.values())
        parts = [self._alone(value, named=False) for value in definitions if value]
        if any(part.found for part in parts) or not self._is_short_and_clean(distinct):
            parts = [self._alone(value, named=True) for value in distinct] + parts
        if known := {value: kind for part in reversed(parts) for value, kind in part.found.items()}:
            self._mask_repeats(parts, known)
        return {id(part.value): part.masked for part in parts if part.masked is not part.value}

    def masks_any(self, values: Iterable[Any]) -> bool:
        seen: dict[int, Any] = {}  # Keeping a value keeps its id unique.
        for value in values:
            if value and id(value) not in seen:
                seen[id(value)], part = value, self._alone(value, named=True)
                if part.found or part.masked is not value:
                    return True
        return False

    def _is_short_and_clean(self, values: Sequence[Any]) -> bool:
        """One look at a short record costs less than a digest of each part."""
        encoded = as_json(values)
        return encoded is not None and len(encoded) <= _SHORT_BYTES and not suspects(self._config, encoded)

    def _alone(self, value: Any, *, named: bool) -> _Part:
        if (encoded := as_json(value)) is None:
            return self._searched(value, named, None)
        digest = sha256(b"%b%d%b" % (self._salt, named, encoded)).digest()
        if digest in self._clean:
            return _Part(value, named, encoded, value, encoded)
        if kept := _MASKED.get(digest):
            masked, found = kept
            return _Part(
                value, named, encoded, value if masked == encoded else msgspec.json.decode(masked), masked, found
            )
        part = self._searched(value, named, encoded if _gives_back(encoded, value) else None)
        if part.encoded and part.masked is value and not part.found:
            if len(self._clean) >= _MAX_CLEAN_DIGESTS:
                self._clean.clear()
            self._clean.add(digest)
        elif part.masked_encoded:
            size = len(part.masked_encoded) + sum(map(len, part.found)) + _OVERHEAD_BYTES * (4 + len(part.found))
            _MASKED.put(digest, (part.masked_encoded, part.found), size)
        return part

    def _searched(self, value: Any, named: bool, encoded: bytes | None) -> _Part:
        masking = Masking(self._config, self._key)
        masked = masking.part(value, named=named)
        masked_encoded = encoded if masked is value else encoded and as_json(masked)
        return _Part(value, named, encoded, masked, masked_encoded, masking.found)

    def _mask_repeats(self, parts: Sequence[_Part], known: Mapping[str, str]) -> None:
        # A secret may contain something that was masked, such as an address, so it is looked for in the original.
        secrets = Repeats({value: kind for value, kind in known.items() if kind == "secret"})
        others = Repeats({value: kind for value, kind in known.items() if kind != "secret"})
        others = Repeats(others.within(b",".join(part.masked_encoded or b"" for part in parts)))
        repeating = [
            part
            for part in parts
            if part.encoded is None or secrets.within(part.encoded) or others.within(part.masked_encoded)
        ]
        if repeating:
            masking = Masking(self._config, self._key, Repeats(known))
            for part in repeating:
                part.masked = masking.part(part.value, named=part.named)


def _gives_back(encoded: bytes, value: object) -> bool:
    try:
        return type(value) is str or bool(msgspec.json.decode(encoded) == value)
    except ValueError:
        return False

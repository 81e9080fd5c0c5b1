"""The formats of the store's blobs, so that what one release wrote is read by all later ones.

A blob is JSON that names fields and never classes. From a format's second version on, one byte in front gives the
version. A new field with a default keeps the version. Any other change needs a new version, and a reader for the old.
`tests/store/test_formats.py` holds every format to the shape that is recorded for it.
"""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import msgspec

from harnest_otel.model import Criterion

Value = TypeVar("Value")

FORMATS: dict[str, "Format[Any]"] = {}
"""By the table and column that hold them."""

_encode = msgspec.json.Encoder().encode
_FIRST_JSON_BYTE = 32


class Format(Generic[Value]):
    def __init__(
        self, shape: type[Value], *columns: str, earlier: Mapping[int, Callable[[bytes], Value]] | None = None
    ) -> None:
        """`earlier` reads the JSON of each earlier version as today's value, so today's version is the next number."""
        self.shape = shape
        self._decode = msgspec.json.Decoder(shape).decode
        self._earlier = earlier or {}
        self.version = max(self._earlier, default=0) + 1
        self._prefix = bytes([self.version]) if self._earlier else b""
        FORMATS.update(dict.fromkeys(columns, self))

    def encode(self, value: Value) -> bytes:
        return self._prefix + _encode(value)

    def decode(self, blob: bytes) -> Value:
        version, start = (blob[0], 1) if blob[0] < _FIRST_JSON_BYTE else (1, 0)
        return (
            self._decode(memoryview(blob)[start:]) if version == self.version else self._earlier[version](blob[start:])
        )


CRITERION = Format(Criterion, "criteria.criterion", "jobs.criterion")

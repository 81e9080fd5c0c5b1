"""Decompression that never holds more than its limit."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, cast

import zstandard

from harnest_otel.model import InputError
from harnest_otel.otlp.messages import TooLarge

ENCODINGS = ("gzip", "zstd")
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError)

_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_CHUNK_BYTES = 2**20
_MAX_FRAMES = 256
_ZSTD_STEP_BYTES = 256
"""Input for one step. Zstandard expands up to 32,768 times, so a step gives at most 8 MiB."""


def encoding_of(head: bytes) -> str | None:
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


def decompressing(encoding: str, source: IO[bytes]) -> IO[bytes]:
    """A stream whose reads raise one of `DAMAGE` when the data is corrupt or cut short."""
    if encoding == "gzip":
        return cast(IO[bytes], gzip.GzipFile(fileobj=source, mode="rb"))
    return io.BufferedReader(_Zstd(source))


def decompress(encoding: str, body: bytes, limit: int) -> bytes:
    """Raises TooLarge past `limit`, and InputError for damaged data."""
    if encoding == "zstd":
        # Its one call has no limit on output, so the size is found first.
        decompressed_size(encoding, body, limit)
    parts: list[bytes] = []
    room = limit
    with _reporting_damage(encoding):
        while body:
            if len(parts) == _MAX_FRAMES:
                raise InputError(f"more than {_MAX_FRAMES} {encoding} frames in one request")
            part, whole, body = _gzip_member(body, room + 1) if encoding == "gzip" else _zstd_frame(body)
            if (room := room - len(part)) < 0:
                raise _too_large(limit)
            if not whole:
                raise EOFError("it is cut short")
            parts.append(part)
    return b"".join(parts)


def decompressed_size(encoding: str, body: bytes, limit: int) -> int:
    """Holds none of the content. Raises TooLarge past `limit`, and InputError for damaged data."""
    size = 0
    with _reporting_damage(encoding):
        if encoding == "gzip":
            read: Callable[[int], bytes] = gzip.GzipFile(fileobj=io.BytesIO(body)).read
        else:
            read = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read
        while chunk := read(_CHUNK_BYTES):
            if (size := size + len(chunk)) > limit:
                raise _too_large(limit)
    return size


def _gzip_member(body: bytes, most: int) -> tuple[bytes, bool, bytes]:
    member = zlib.decompressobj(zlib.MAX_WBITS | 16)
    return member.decompress(body, most), member.eof, member.unused_data


def _zstd_frame(body: bytes) -> tuple[bytes, bool, bytes]:
    frame = zstandard.ZstdDecompressor().decompressobj()
    return frame.decompress(body), frame.eof, frame.unused_data


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"more than {limit >> 20} MiB once decompressed")


@contextmanager
def _reporting_damage(encoding: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise InputError(f"the {encoding} data is damaged: {error}") from error


class _Zstd(io.RawIOBase):
    """The library's own reader takes a stream that is cut short for a whole one."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source = source
        self._decompressor = zstandard.ZstdDecompressor()
        self._frame: zstandard.ZstdDecompressionObj | None = None
        self._unused = b""
        self._ready = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not self._ready:
            step = self._unused or self._source.read(_ZSTD_STEP_BYTES)
            if not step:
                if self._frame:
                    raise EOFError("the zstd data is cut short")
                return 0
            frame = self._frame or self._decompressor.decompressobj()
            self._ready = memoryview(frame.decompress(step))
            self._frame, self._unused = (None, frame.unused_data) if frame.eof else (frame, b"")
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size

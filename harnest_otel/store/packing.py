"""Compression for stored payloads."""

import threading

import zstandard

BLOCK_BYTES = zstandard.BLOCKSIZE_MAX + 32
"""This much of a payload holds its headers and its whole first block."""


class _Codecs(threading.local):
    """A zstd context is costly to make and not safe to share between threads."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1)
        self.quick_compressor = zstandard.ZstdCompressor(level=-3)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()


def pack(data: bytes) -> bytes:
    return _codecs.compressor.compress(data)


def pack_quickly(data: bytes) -> bytes:
    """This suits what is kept only briefly: it is a third larger, and a third quicker to pack and unpack."""
    return _codecs.quick_compressor.compress(data)


def unpack(data: bytes) -> bytes:
    return _codecs.decompressor.decompress(data)


def unpack_start(data: bytes, most: int) -> bytes:
    """The first `BLOCK_BYTES` of the payload are enough for `most` of up to 128 KiB."""
    with _codecs.decompressor.stream_reader(data) as stream:
        return stream.read(most)

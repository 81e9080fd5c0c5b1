"""Compression for stored payloads."""

import threading

import zstandard

BLOCK_BYTES = zstandard.BLOCKSIZE_MAX + 32
"""This much of a payload holds its headers and its whole first block."""

_FIELD_NAMES = zstandard.ZstdCompressionDict(
    b'"attributes":{"gen_ai.operation.name":"invoke_agent","gen_ai.conversation.id":"","gen_ai.agent.name":"",'
    b'"service.name":""},"configured_dimensions":{},"instrumentation":["GenAI conventions"],"gaps":[],'
    b'"trace_state":"","outside_scores":[]},"golden":null,"override":null}'
    b'{"invocation":{"trace_id":"","span_id":"","service":"","agent":"","start_ns":1,"end_ns":1,"environment":null,'
    b'"service_version":null,"conversation_id":"","user_id":null,"failed":false,"error":null,"complete":true,'
    b'"truncated":false,"user_text":"","final_response":"","intermediate_responses":[],"earlier_turns":[{'
    b'"user_text":"","tool_calls":[{"name":"","args":{},"result":{},"error":null,"call_id":null,"agent":null,'
    b'"span_id":null,"start_ns":null,"end_ns":null,"asked_ns":null}],"responses":[""]},{"user_text":"",'
    b'"tool_calls":[],"responses":[""]}],"earlier_turns_cut":false,"rewritten_prompts":[],"tool_calls":[],'
    b'"model_calls":[{"model":"","provider":"","input_tokens":1,"output_tokens":1,"cached_input_tokens":null,'
    b'"cache_write_tokens":null,"reasoning_tokens":null,"unexplained_tokens":0,"cost_usd":0.00,"text":"","error":null,'
    b'"response_id":null,"agent":"","span_id":"","duplicate_span_ids":[],"start_ns":1,"end_ns":1}],"agents":[],'
    b'"instructions_hash":"","context":[],"attributes":{',
    zstandard.DICT_TYPE_RAWCONTENT,
)
"""Stored texts refer to these bytes by their distance from the end, so the only safe change is to add at the start."""


class _Codecs(threading.local):
    """A zstd context is costly to make and not safe to share between threads."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=2)
        self.text_compressor = zstandard.ZstdCompressor(level=1, dict_data=_FIELD_NAMES)
        self.decompressor = zstandard.ZstdDecompressor(dict_data=_FIELD_NAMES)


_codecs = _Codecs()


def pack(data: bytes) -> bytes:
    return _trimmed(_codecs.compressor.compress(data))


def pack_text(data: bytes) -> bytes:
    """Each invocation's JSON is compressed alone, and the dictionary saves it from spelling out its fields' names."""
    return _trimmed(_codecs.text_compressor.compress(data))


def unpack(data: bytes) -> bytes:
    return _codecs.decompressor.decompress(data)


def unpack_start(data: bytes, most: int) -> bytes:
    """The first `BLOCK_BYTES` of the payload are enough for `most` of up to 128 KiB."""
    with _codecs.decompressor.stream_reader(data) as stream:
        return stream.read(most)


def _trimmed(packed: bytes) -> bytes:
    """The library's result holds on to as much memory as the input has, which a copy does not."""
    return bytes(memoryview(packed))

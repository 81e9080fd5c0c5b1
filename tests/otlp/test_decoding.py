import contextlib
import gzip
import io
import json
import random
import tracemalloc

import pytest
import zstandard
from google.protobuf.json_format import MessageToJson

from harnest_otel.model import InputError, Signal
from harnest_otel.otlp.compression import decompress, decompressed_size
from harnest_otel.otlp.decode import decode_fragments, decode_spans
from harnest_otel.otlp.file_formats import read_requests
from harnest_otel.otlp.framing import framed
from harnest_otel.otlp.json_form import parse_json
from harnest_otel.otlp.messages import MAX_REQUEST_ITEMS, TooLarge
from harnest_otel.otlp.protobuf import parse_protobuf
from harnest_otel.otlp.split import Splitter
from tests.otlp.test_file_formats import JAEGER
from tests.support.export_requests import as_json, json_spans, logs, record, span, traces

split = Splitter([b"gen_ai"]).split
COMPRESS = {"gzip": gzip.compress, "zstd": zstandard.compress}


def rich_request():
    item = span(0xABC, 0xDE, {"gen_ai.text": "né", "count": 3, "ratio": 0.5, "flag": False, "empty": ""}, parent=7)
    item.attributes.add(key="list", value={"array_value": {"values": [{"kvlist_value": {"values": [{"key": "k"}]}}]}})
    item.attributes.add(key="bytes", value={"bytes_value": b"\xff"})
    item.events.add(name="exception", time_unix_nano=5, attributes=item.attributes[:2])
    item.links.add(trace_id=b"t" * 16, span_id=b"s" * 8)
    item.status.code, item.kind = 2, 3
    return traces(item, span(2, 2))


def outcome(request):
    """Accepted and rejected spans. What was accepted must decode again from its fragments."""
    result = split(Signal.TRACES, request)
    assert len(decode_fragments(result.fragments)[0]) == result.accepted
    return result.accepted, dict(result.rejected)


def from_json(document):
    return parse_json(Signal.TRACES, json.dumps(document).encode())


def test_every_spelling_of_json_gives_the_same_request():
    request = rich_request()
    assert from_json(as_json(request)) == request
    assert parse_json(Signal.TRACES, MessageToJson(request).encode()) == request
    assert parse_json(Signal.TRACES, MessageToJson(request, preserving_proto_field_name=True).encode()) == request
    loose = as_json(request)
    first, second = json_spans(loose)
    first |= {"traceId": first["traceId"].upper(), "startTimeUnixNano": int(first["startTimeUnixNano"]), "new": [1]}
    first["attributes"][1]["value"]["intValue"] = 3
    second |= {"parentSpanId": "", "events": None, "links": None}
    assert from_json(loose) == request
    assert parse_json(Signal.LOGS, json.dumps(as_json(logs(record()))).encode()) == logs(record())


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"traceId": "not hex"}, "invalid_id"),
        ({"traceId": "abcd"}, "invalid_id"),
        ({"traceId": 7}, "invalid_id"),
        ({"spanId": None}, "invalid_id"),
        ({"parentSpanId": "?="}, "invalid_id"),
        ({"startTimeUnixNano": "noon"}, "malformed"),
        ({"endTimeUnixNano": -1}, "malformed"),
        ({"name": ["x"]}, "malformed"),
        ({"attributes": {"a": 1}}, "malformed"),
        ({"attributes": [{"key": "a", "value": {"intValue": "1e99"}}]}, "malformed"),
        ({"status": 5}, "malformed"),
    ],
)
def test_one_bad_span_in_json_costs_only_itself(change, reason):
    document = as_json(traces(span(1, 1), span(1, 2), span(1, 3)))
    json_spans(document)[1] |= change
    assert outcome(from_json(document)) == (2, {reason: 1})


def test_a_span_that_is_no_object_costs_only_itself():
    document = as_json(traces(span()))
    json_spans(document).extend([None, "span", [1]])
    assert outcome(from_json(document)) == (1, {"malformed": 3})


def test_a_character_cut_in_half_by_javascript_does_not_cost_its_span():
    document = as_json(traces(span()))
    json_spans(document)[0]["attributes"][0]["value"]["stringValue"] = "smile \ud83d"
    assert decode_spans(from_json(document))[0].attributes == {"gen_ai.operation.name": "smile ?"}


def test_a_character_cut_in_half_in_a_resource_or_scope_does_not_cost_the_request():
    document = as_json(traces(span()))
    block = document["resourceSpans"][0]
    block["resource"] = {"attributes": [{"key": "host\ud83d", "value": {"stringValue": "smile \ud83d"}}]}
    block["scopeSpans"][0]["scope"] = {"name": "\udc00"}
    (found,) = decode_spans(from_json(document))
    assert (found.resource, found.scope) == ({"host?": "smile ?"}, "?")


def nested_json(levels):
    document = as_json(traces(span(1, 1), span(1, 2)))
    json_spans(document)[0]["attributes"][0]["value"] = "HERE"
    value = '{"kvlistValue":{"values":[{"key":"]}","value":' * levels + '{"intValue":1}' + "}]}}" * levels
    return json.dumps(document).replace('"HERE"', value).encode()


def nested_protobuf(levels):
    value = b"\x18\x01"
    for _ in range(levels):
        value = framed(0x32, framed(0x0A, framed(0x12, value)))
    deep = span(1, 1).SerializeToString() + framed(0x4A, framed(0x12, value))
    return framed(0x0A, framed(0x12, framed(0x12, deep) + framed(0x12, span(1, 2).SerializeToString())))


@pytest.mark.parametrize("levels", [30, 33, 200, 5000])
def test_values_nest_thirty_deep_and_a_deeper_one_costs_only_its_span(levels):
    expected = (2, {}) if levels <= 30 else (1, {"too_deep": 1})
    assert outcome(parse_json(Signal.TRACES, nested_json(levels))) == expected
    assert outcome(parse_protobuf(Signal.TRACES, nested_protobuf(levels))) == expected
    assert [outcome(request) for _, request in read_requests(io.BytesIO(nested_json(levels)))] == [expected]


@pytest.mark.parametrize("wrap", ['{"arrayValue":{"values":[%s]}}', '{"kvlistValue":{"values":[{"value":%s}]}}'])
@pytest.mark.parametrize("place", ["span", "events", "links", "resource", "scope"])
def test_whatever_depth_json_lets_in_can_be_read_back(wrap, place):
    value, taken = "{}", 0
    for _ in range(52):
        value = wrap % value
        document = as_json(traces(span()))
        (block,), (item,) = document["resourceSpans"], json_spans(document)
        item |= {"events": [{}], "links": [{}]}
        owners = {"span": item, "resource": block["resource"], "scope": block["scopeSpans"][0]["scope"]}
        (owners.get(place) or item[place][0])["attributes"] = [{"key": "gen_ai", "value": json.loads(value)}]
        with contextlib.suppress(InputError):
            taken += outcome(from_json(document))[0]
    assert 30 <= taken < 52


def test_broken_text_in_protobuf_costs_only_its_span():
    body = traces(span(1, 1, name="é"), span(1, 2)).SerializeToString().replace("é".encode(), b"\xff\xff")
    request = parse_protobuf(Signal.TRACES, body)
    assert decode_spans(request)[1].resource == {"service.name": "shop"}
    assert outcome(request) == (1, {"malformed": 1})


@pytest.mark.parametrize("body", [b"{", b"[]", b"7", b'{"resourceSpans": 1}', b'{"resourceSpans": [1]}', b"[" * 10**5])
def test_json_that_is_no_request_is_an_input_error(body):
    with pytest.raises(InputError):
        parse_json(Signal.TRACES, body)


def test_a_flood_of_empty_spans_is_refused_before_it_is_decoded():
    with pytest.raises(TooLarge, match="200,000"):
        parse_protobuf(Signal.TRACES, framed(0x0A, framed(0x12, b"\x12\x00" * 5_000_000)))
    with pytest.raises(TooLarge, match="200,000"):
        from_json({"resourceSpans": [{"scopeSpans": [{"spans": [{}] * (MAX_REQUEST_ITEMS + 1)}]}]})
    with pytest.raises(TooLarge, match="JSON objects"):
        parse_json(Signal.TRACES, b'{"padding": [%s{}]}' % (b"{}," * 5_000_000))


@pytest.mark.parametrize("encoding", COMPRESS)
def test_decompression_is_exact_at_its_limit_and_notices_a_cut(encoding):
    body = COMPRESS[encoding](b"a" * 600) + COMPRESS[encoding](b"b" * 400)
    assert decompress(encoding, body, 1000) == b"a" * 600 + b"b" * 400
    with pytest.raises(TooLarge):
        decompress(encoding, body, 999)
    for cut in (5, len(body) - 1):
        with pytest.raises(InputError, match="damaged"):
            decompress(encoding, body[:cut], 1000)


@pytest.mark.parametrize("encoding", COMPRESS)
def test_a_bomb_is_measured_without_being_held(encoding):
    bomb = COMPRESS[encoding](bytes(2**23)) * 128
    tracemalloc.start()
    with pytest.raises(TooLarge):
        decompressed_size(encoding, bomb, 64 * 2**20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**20


def damaged(rng, body):
    data = bytearray(body)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 1, 9])] = rng.randbytes(rng.choice([0, 1, 1, 1, 4]))
    return bytes(data)


def mistyped(rng, value):
    if rng.random() < 0.02:
        return rng.choice([None, True, -1, 1e300, 2**70, float("inf"), "", "x", "\ud800", [], [[]], {}, {"key": {}}])
    if isinstance(value, dict):
        return {key: mistyped(rng, item) for key, item in value.items()}
    return [mistyped(rng, item) for item in value] if isinstance(value, list) else value


@pytest.mark.filterwarnings("ignore:Bool value")
def test_fuzzed_input_is_decoded_or_refused_with_a_cause():
    rng, taken, refused = random.Random(1), 0, 0
    binary = [rich_request().SerializeToString(), logs(record()).SerializeToString()]
    documents = [as_json(rich_request()), as_json(logs(record())), JAEGER]
    framings = [bytes, bytes, gzip.compress, zstandard.compress, lambda body: len(body).to_bytes(4) + body]
    for _ in range(800):
        signal = rng.choice(list(Signal))
        protobuf, text = damaged(rng, rng.choice(binary)), json.dumps(mistyped(rng, rng.choice(documents))).encode()
        file = damaged(rng, rng.choice(framings)(rng.choice([*binary, text])))
        for parse, body in [(parse_protobuf, protobuf), (parse_json, text), (None, text), (None, file)]:
            try:
                for kind, request in [(signal, parse(signal, body))] if parse else read_requests(io.BytesIO(body)):
                    decode_fragments(split(kind, request).fragments)
                taken += 1
            except InputError:
                refused += 1
    assert min(taken, refused) > 500

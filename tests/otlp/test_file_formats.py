import gzip
import io
import json

import pytest
import zstandard
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from harnest_otel.model import InputError, Signal
from harnest_otel.otlp.decode import decode_logs, decode_spans
from harnest_otel.otlp.file_formats import NotTraces, read_requests
from tests.support.export_requests import as_json, logs, record, span, traces

FIRST, SECOND, LOGS = traces(span(1, 1, name="né"), span(1, 2, parent=1)), traces(span(2, 3)), logs(record())
METRICS = ExportMetricsServiceRequest(resource_metrics=[{"scope_metrics": [{"metrics": [{"name": "up", "sum": {}}]}]}])
ALL = [FIRST, LOGS, METRICS, SECOND]
BINARY = [request.SerializeToString() for request in ALL]
LINES = [json.dumps(as_json(request), ensure_ascii=False) for request in ALL]
JSON_LINES = "\n".join(LINES) + "\n"

JAEGER = {
    "data": [
        {
            "traceID": "abc",
            "processes": {"p1": {"serviceName": "shop", "tags": [{"key": "host", "type": "string", "value": "a"}]}},
            "spans": [
                {
                    "traceID": "abc",
                    "spanID": "2",
                    "operationName": "chat",
                    "processID": "p1",
                    "references": [{"refType": "CHILD_OF", "traceID": "abc", "spanID": "1"}],
                    "startTime": 1_000_000,
                    "duration": 250,
                    "tags": [
                        {"key": "gen_ai.usage.input_tokens", "type": "int64", "value": 12},
                        {"key": "otel.scope.name", "type": "string", "value": "library"},
                        {"key": "error", "type": "bool", "value": True},
                        {"key": "otel.status_description", "type": "string", "value": "boom"},
                    ],
                    "logs": [{"timestamp": 7, "fields": [{"key": "event", "type": "string", "value": "exception"}]}],
                }
            ],
        }
    ],
    "errors": None,
}


def read(data):
    requests = list(read_requests(io.BytesIO(data)))
    return (
        [item for signal, request in requests if signal is Signal.TRACES for item in decode_spans(request)],
        [item for signal, request in requests if signal is Signal.LOGS for item in decode_logs(request)],
    )


def prefixed(bodies):
    return b"".join(len(body).to_bytes(4) + body for body in bodies)


FILES = {
    "protobuf": b"".join(BINARY),
    "JSON lines": JSON_LINES.encode(),
    "with a byte order mark and CRLF": JSON_LINES.replace("\n", "\r\n").encode("utf-8-sig"),
    "marked files joined": b"".join(line.encode("utf-8-sig") for line in LINES),
    "as PowerShell redirects": JSON_LINES.encode("utf-16"),
    "after a blank line": b"\n" + JSON_LINES.encode(),
    "a list": json.dumps([as_json(request) for request in ALL], indent=2).encode(),
    "indented documents": "".join(json.dumps(as_json(request), indent=2) for request in ALL).encode(),
    "both signals in one": json.dumps(
        as_json(traces(*FIRST.resource_spans[0].scope_spans[0].spans, span(2, 3))) | as_json(LOGS)
    ).encode(),
    "Collector proto": prefixed(BINARY),
    "Collector proto with zstd": prefixed(map(zstandard.compress, BINARY)),
    "Collector JSON with zstd": prefixed(zstandard.compress(line.encode()) for line in LINES),
}


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstandard.compress])
@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_spans_and_logs(name, compress):
    assert read(compress(FILES[name])) == (decode_spans(FIRST) + decode_spans(SECOND), decode_logs(LOGS))


def test_tempos_exports():
    batches = MessageToDict(FIRST)["resourceSpans"]
    old = json.dumps({"batches": as_json(FIRST)["resourceSpans"]})
    old = old.replace("scopeSpans", "instrumentationLibrarySpans").replace('"scope"', '"instrumentationLibrary"')
    for text in (json.dumps({"batches": batches}), json.dumps({"trace": {"resourceSpans": batches}}), old):
        assert read(text.encode()) == (decode_spans(FIRST), [])


def test_jaegers_export():
    ((item,), _) = read(json.dumps(JAEGER).encode())
    assert (item.trace_id, item.span_id, item.parent_id) == (f"{0xABC:032x}", f"{2:016x}", f"{1:016x}")
    assert (item.start_ns, item.end_ns, item.error, item.status_message) == (10**9, 10**9 + 250_000, True, "boom")
    assert (item.scope, item.resource) == ("library", {"service.name": "shop", "host": "a"})
    assert (item.attributes, item.events[0].name) == ({"gen_ai.usage.input_tokens": 12}, "exception")
    assert read(json.dumps(JAEGER["data"][0]).encode())[0] == [item]


def test_protobuf_of_any_length_is_told_from_json_and_logs_from_traces():
    for size in range(140):
        assert len(read(traces(span(attributes={}, name="x" * size)).SerializeToString())[0]) == 1
    parses_as_traces = logs(record())
    parses_as_traces.resource_logs[0].scope_logs[0].log_records[0].ClearField("span_id")
    assert read(parses_as_traces.SerializeToString()) == ([], decode_logs(parses_as_traces))


def test_values_that_straddle_the_read_buffer(monkeypatch):
    for chunk in range(1, 60):
        monkeypatch.setattr("harnest_otel.otlp.json_stream._CHUNK", chunk)
        assert read(FILES["a list"]) == read(FILES["JSON lines"]) == read(FILES["protobuf"])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\n\n# Notes\n", "neither JSON nor OTLP"),
        (b"[a link](page.md)", "not valid JSON"),
        (b'{"invocations": []}', "not OTLP, Tempo or Jaeger"),
        (b'{"data": [{"id": 1}]}', "not OTLP, Tempo or Jaeger"),
        (b"\x00\x00\x00\x18ftypmp42", "neither JSON nor OTLP"),
        (gzip.compress(b"notes"), "neither JSON nor OTLP"),
        (LINES[2].encode(), "no spans or log records"),
        (BINARY[2], "no spans or log records"),
    ],
)
def test_other_files_are_told_apart(data, cause):
    with pytest.raises(NotTraces, match=cause):
        read(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (JSON_LINES.encode()[:-30], "line 4: the JSON is cut short"),
        (LINES[0].encode()[:-1], "line 1: the JSON is cut short"),
        (FILES["a list"][:-1], "cut short"),
        (f"{LINES[0]}\noops\n{LINES[3]}".encode(), "line 2: not valid JSON"),
        (f'{LINES[0]}\n{{"level": "info"}}'.encode(), "JSON value 2 is not OTLP"),
        (JSON_LINES.encode("latin-1"), "not valid utf-8"),
        (BINARY[0][:-5], "cut short"),
        (BINARY[0] + b"junk", "damaged"),
        (prefixed(BINARY)[:-5], "cut short"),
        (gzip.compress(BINARY[0])[:-9], "damaged"),
        (zstandard.compress(BINARY[0]) + zstandard.compress(BINARY[3])[:-3], "cut short"),
        (json.dumps(JAEGER).replace("startTime", "begin").encode(), "Jaeger trace: 'startTime' is missing"),
        (json.dumps(JAEGER).replace("1000000", '"n/a"').encode(), "`startTime` is 'n/a', not a number"),
        (json.dumps(JAEGER).replace("250", "NaN").encode(), "`duration` is nan, not a number"),
    ],
)
def test_a_damaged_trace_file_is_never_taken_for_another_kind(data, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(data)
    assert not isinstance(caught.value, NotTraces)


@pytest.mark.parametrize("start", [b"", b'{"resourceSpans": "', b"\x0a\xff\xff\xff\x7f\x0a\x00\x12"])
def test_a_bomb_is_refused_at_the_limit_for_one_request(start, monkeypatch):
    monkeypatch.setattr("harnest_otel.otlp.file_formats.MAX_DOCUMENT_BYTES", 2**21)
    with pytest.raises(InputError, match="longer than 2 MiB"):
        read(gzip.compress(start) + gzip.compress(b" " * 2**20) * 10_000)

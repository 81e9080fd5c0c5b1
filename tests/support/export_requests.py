"""Small OTLP export requests, as messages and as JSON."""

import base64
import json

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from harnest_otel.export.encoding import key_values

START_NS = 1_800_000_000 * 10**9
CHAT = {"gen_ai.operation.name": "chat"}


def span(trace=1, number=1, attributes=CHAT, parent=None, name="step", start=0, seconds=1):
    return Span(
        trace_id=trace.to_bytes(16),
        span_id=number.to_bytes(8),
        parent_span_id=parent.to_bytes(8) if parent else b"",
        name=name,
        start_time_unix_nano=START_NS + start * 10**9,
        end_time_unix_nano=START_NS + (start + seconds) * 10**9,
        attributes=key_values(attributes),
    )


def record(trace=1, number=1, event_name="gen_ai.choice"):
    ids = {"trace_id": trace.to_bytes(16), "span_id": number.to_bytes(8)} if trace else {}
    return LogRecord(time_unix_nano=START_NS, event_name=event_name, body={"string_value": "hello"}, **ids)


def traces(*spans, service="shop", scope="library", resource=None):
    block = {
        "resource": {"attributes": key_values({"service.name": service, **(resource or {})})},
        "scope_spans": [{"scope": {"name": scope}, "spans": spans}],
    }
    return ExportTraceServiceRequest(resource_spans=[block])


def logs(*records, service="shop"):
    block = {
        "resource": {"attributes": key_values({"service.name": service})},
        "scope_logs": [{"scope": {"name": "library"}, "log_records": records}],
    }
    return ExportLogsServiceRequest(resource_logs=[block])


def as_json(request):
    """OTLP/JSON, which differs from protobuf's own in its hex ids and numeric enums."""

    def with_hex_ids(value):
        if isinstance(value, list):
            return [with_hex_ids(item) for item in value]
        if not isinstance(value, dict):
            return value
        ids = {key: base64.b64decode(value[key]).hex() for key in value.keys() & {"traceId", "spanId", "parentSpanId"}}
        return {key: ids.get(key) or with_hex_ids(item) for key, item in value.items()}

    return with_hex_ids(MessageToDict(request, use_integers_for_enums=True))


def json_spans(document):
    return document["resourceSpans"][0]["scopeSpans"][0]["spans"]


def agent_turn(trace, question="Hello?", answer="Hello.", agent="clerk", conversation=None, start=0, model="gpt-4.1"):
    """An agent's span and one model call, in the GenAI conventions. Text that is None is not recorded."""
    content = {
        key: text and json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
        for key, role, text in [
            ("gen_ai.input.messages", "user", question),
            ("gen_ai.output.messages", "assistant", answer),
        ]
    }
    head = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent, "gen_ai.conversation.id": conversation}
    call = {"gen_ai.request.model": model, "gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}
    return traces(
        span(trace, 2, CHAT | call | content, parent=1, start=start), span(trace, 1, head, start=start, seconds=2)
    )


def write_requests(path, *requests):
    path.write_bytes(b"".join(request.SerializeToString() for request in requests))
    return str(path)

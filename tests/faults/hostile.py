"""Input that is meant to exhaust the service. Each function sends it, and returns the answers."""

import gzip
import json
import socket
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import grpc
import psutil
import zstandard

from harnest_otel.otlp.framing import framed
from tests.support.export_requests import CHAT, agent_turn, as_json, json_spans, span, traces

MIB = 2**20
MEMORY_CAP = 1536 * MIB
"""For each process, on top of what it has at rest."""
_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}
_traces = count(1)


def cap_memory(service):
    for process in service.processes():
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + MEMORY_CAP, psutil.RLIM_INFINITY))


def peak_mib(service):
    """Of its largest process, since the last call."""
    peaks = []
    for process in service.processes():
        folder = Path(f"/proc/{process.pid}")
        peaks.append(int((folder / "status").read_text().partition("VmHWM:")[2].split()[0]) / 1024)
        (folder / "clear_refs").write_text("5")
    return max(peaks)


def http_bombs(service):
    """Each holds 2 GiB."""
    zeros, zstd = bytes(16 * MIB), zstandard.ZstdCompressor(level=1).compressobj()
    bodies = {
        "gzip": gzip.compress(zeros) * 128,
        "zstd": b"".join(zstd.compress(zeros) for _ in range(128)) + zstd.flush(),
    }
    return [service.post(body, **{"content-encoding": name}).status_code for name, body in bodies.items()]


def grpc_bomb(service, mib=128):
    with grpc.insecure_channel(f"{service.host}:{service.grpc_port}", compression=grpc.Compression.Gzip) as channel:
        return [channel.unary_unary(_EXPORT).future(bytes(mib * MIB), 120).code().name]


def empty_parts(service):
    """60 MiB of messages that take two or three bytes on the wire, and far more in memory."""
    events = framed(
        0x0A, framed(0x12, framed(0x12, span(next(_traces)).SerializeToString() + b"\x5a\x00" * (30 * MIB)))
    )
    as_text = b'{"resourceSpans":[{"scopeSpans":[{"spans":[' + b"{}," * (20 * MIB) + b"{}]}]}]}"
    answers = [service.post(events), service.post(as_text, content_type="application/json")]
    return [answer.status_code for answer in answers]


def deep_nesting(service):
    """In a protobuf attribute, in OTLP/JSON, in JSON inside an attribute, and as a chain of parents."""
    value = b""
    for _ in range(5000):
        value = framed(0x2A, framed(0x0A, value))
    attribute = framed(0x4A, framed(0x0A, b"deep") + framed(0x12, value))
    binary = framed(0x0A, framed(0x12, framed(0x12, span(next(_traces)).SerializeToString() + attribute)))
    document = as_json(traces(span(next(_traces))))
    json_spans(document)[0]["attributes"].append({"key": "deep", "value": "HERE"})
    text = json.dumps(document).replace('"HERE"', '{"arrayValue":{"values":[' * 100_000 + "]}}" * 100_000)
    answers = [service.post(binary), service.post(text, content_type="application/json")]
    for depth in (60, 400, 100_000):
        trace, nested = next(_traces), "[" * depth + "]" * depth
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "t", "gen_ai.tool.call.arguments": nested}
        steps = [span(trace, 2, tool, parent=1), span(trace, 3, CHAT | {"gen_ai.input.messages": nested}, parent=1)]
        answers.append(service.post(traces(*steps, span(trace, 1, _AGENT)).SerializeToString()))
    trace = next(_traces)
    chain = [span(trace, number, _AGENT, parent=number - 1) for number in range(1, 5001)]
    answers.append(service.post(traces(*chain).SerializeToString()))
    return [answer.status_code for answer in answers]


def wild_clocks_and_numbers(service):
    answers = []
    for start, end in [(0, 0), (1, 2), (2**64 - 2, 2**64 - 1), (0, 2**64 - 1), (2**64 - 1, 1), (2**63 - 1, 2**63)]:
        request = agent_turn(trace := next(_traces), conversation="clocks")
        odd = '{"n": 1e999, "m": NaN, "big": ' + "9" * 400 + ', "half": "\\ud800", "nul": "\\u0000"}'
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "t", "gen_ai.tool.call.arguments": odd}
        spans = request.resource_spans[0].scope_spans[0].spans
        spans.append(span(trace, 3, tool | {"gen_ai.tool.call.result": odd}, parent=1))
        for each in spans:
            each.start_time_unix_nano, each.end_time_unix_nano = start, end
        answers.append(service.post(request.SerializeToString()).status_code)
    return answers


def endless_headers(service):
    """The MiB that each HTTP port took, of 512, rounded down by more than the kernel buffers."""
    taken = []
    for port in (service.http_port, service.port):
        sent = 0
        with socket.create_connection((service.host, port), timeout=60) as connection, suppress(ConnectionError):
            connection.sendall(b"POST /v1/traces HTTP/1.1\r\n")
            for sent in range(512):  # noqa: B007
                connection.sendall(b"x-filler: %s\r\n" % (b"x" * MIB))
        taken.append(sent // 32 * 32)
    return taken


def slow_senders(service, senders=300):
    """The answer to an ordinary request, while others have stopped in their headers, their body or their handshake."""
    head = b"POST /v1/traces HTTP/1.1\r\ncontent-type: application/x-protobuf\r\ncontent-length: 60000000\r\n"
    beginnings = [(service.http_port, head), (service.http_port, head + b"\r\n."), (service.grpc_port, b"PRI")]
    with ExitStack() as stack:
        for port, beginning in beginnings * (senders // 3):
            stack.enter_context(socket.create_connection((service.host, port))).sendall(beginning)
        return [service.post(agent_turn(next(_traces)).SerializeToString()).status_code]


def distinct_names(agents, calls_each):
    """Requests in which every agent, tool and model has a name of its own. An agent makes that many calls of each."""
    spans = []
    for agent in range(agents):
        trace = next(_traces)
        for call in range(calls_each):
            tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": f"tool-{agent}-{call}"}
            model = {"gen_ai.request.model": f"model-{agent}-{call}", "gen_ai.usage.input_tokens": 1}
            spans += [span(trace, 2 + 2 * call, tool, parent=1), span(trace, 3 + 2 * call, CHAT | model, parent=1)]
        spans.append(span(trace, 1, _AGENT | {"gen_ai.agent.name": f"agent-{agent}"}))
        if len(spans) >= 2000 or agent == agents - 1:
            yield traces(*spans).SerializeToString()
            spans = []

"""Numbered invocations, sent by OpenTelemetry's own exporters until a replica acknowledges them."""

import json
import logging
import random
import threading
import time
from collections import deque

from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, TraceFlags

SPANS = 3
ROOT, MODEL_CALL, TOOL_CALL = 1, 2, 3
_TURNS = 3
_SENDERS = 2
_CATCH_UP_SECONDS = 2
_RESOURCE, _SCOPE = Resource({"service.name": "shop"}), InstrumentationScope("faults")


def trace_id(number):
    """Scattered, as real ids are, with the number in its low bits."""
    return (number * 0x9E3779B97F4A7C15F39CC061 + 1) % 2**96 << 32 | number


def number_of(trace_id_bytes):
    return int.from_bytes(trace_id_bytes[-4:])


def input_tokens(number):
    """They differ, so that a loss and a double cannot cancel in the total."""
    return 100 + number % 9973


def spans_of(number):
    """Children first, as an SDK exports them."""

    def context(span_id):
        return SpanContext(trace_id(number), span_id, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))

    def message(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    attributes = {
        TOOL_CALL: {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "find_order",
            "gen_ai.tool.call.arguments": json.dumps({"order": number}),
            "gen_ai.tool.call.result": json.dumps({"order": number, "status": "shipped"}),
        },
        MODEL_CALL: {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4.1",
            "gen_ai.usage.input_tokens": input_tokens(number),
            "gen_ai.usage.output_tokens": 10,
            "gen_ai.input.messages": message("user", f"Where is my parcel, order {number}?"),
            "gen_ai.output.messages": message("assistant", f"Order {number} has shipped."),
        },
        ROOT: {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": f"clerk-{number // _TURNS % 4}",
            "gen_ai.conversation.id": f"chat-{number // _TURNS}",
        },
    }
    now, tenth = time.time_ns(), 10**8
    times = {TOOL_CALL: (-9, -6), MODEL_CALL: (-5, -1), ROOT: (-10, 0)}
    return [
        ReadableSpan(
            values["gen_ai.operation.name"],
            context(span_id),
            None if span_id == ROOT else context(ROOT),
            _RESOURCE,
            values,
            start_time=now + times[span_id][0] * tenth,
            end_time=now + times[span_id][1] * tenth,
            instrumentation_scope=_SCOPE,
        )
        for span_id, values in attributes.items()
    ]


class Traffic:
    """Batches end in the middle of traces, and each goes to any replica over either transport."""

    def __init__(self, replicas, invocations, per_second, seed):
        logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
        self.released = 0
        """Invocations past this number wait."""
        self.failed_exports = self.resent_spans = 0
        self._replicas, self._invocations, self._per_second = replicas, invocations, per_second
        self._acknowledged_spans = [0] * _SENDERS
        self._recent = deque(maxlen=20)
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self._send_share, args=(index, random.Random(f"{seed} {index}")), daemon=True)
            for index in range(_SENDERS)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    @property
    def acknowledged(self):
        return sum(self._acknowledged_spans) // SPANS

    def resend(self, rng):
        """Spans that were acknowledged, in other batches and another order."""
        spans = [span for batch in list(self._recent) for span in batch]
        rng.shuffle(spans)
        exporters = self._exporters()
        for start in range(0, len(spans), 200):
            self._deliver(spans[start : start + 200], exporters, rng)
        self.resent_spans += len(spans)

    def _send_share(self, index, rng):
        exporters, spans, next_at = self._exporters(), [], time.monotonic()
        size = rng.randint(1, self._per_second)
        for number in range(index, self._invocations, _SENDERS):
            while number >= self.released and not self._stop.wait(0.05):
                pass
            spans += spans_of(number)
            pausing = number + _SENDERS >= self.released
            while len(spans) >= size or (spans and pausing):
                batch, spans = spans[:size], spans[size:]
                next_at = (
                    max(next_at, time.monotonic() - _CATCH_UP_SECONDS)
                    + len(batch) / SPANS * _SENDERS / self._per_second
                )
                if not self._deliver(batch, exporters, rng):
                    return
                self._acknowledged_spans[index] += len(batch)
                self._recent.append(batch)
                self._stop.wait(next_at - time.monotonic())
                size = rng.randint(1, self._per_second)

    def _deliver(self, batch, exporters, rng):
        while not self._stop.is_set():
            exporter = rng.choice(exporters)
            if exporter.export(batch) is SpanExportResult.SUCCESS:
                return True
            self.failed_exports += 1
            self._stop.wait(0.1)
        return False

    def _exporters(self):
        prompt_reconnection = (("grpc.max_reconnect_backoff_ms", 1000),)
        return [
            exporter
            for each in self._replicas
            for exporter in (
                HttpExporter(f"{each.otlp_url}/v1/traces", timeout=2),
                GrpcExporter(f"{each.host}:{each.grpc_port}", True, timeout=2, channel_options=prompt_reconnection),
            )
        ]

"""One export request to one fragment per trace. Every received span passes through here, so it works on bytes."""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from harnest_otel.model import OWN_RESOURCE_KEY, Fragment, Signal
from harnest_otel.model.telemetry import INHERITED_KEYS
from harnest_otel.otlp.framing import CHILD, FIRST, SCHEMA_URL, framed, prefix
from harnest_otel.otlp.messages import MAX_REQUEST_BYTES, Rejection, Request, rejection, scopes

_NO_TRACE = bytes(16)
_NO_SPAN = bytes(8)
_OWN_KEY = OWN_RESOURCE_KEY.encode()
_COMMON_MARKERS = (b"gen_ai", b"openinference")
"""These are sought first, since each marker that is absent costs a pass over the whole span."""
_INHERITED_ENDINGS = tuple(
    key.encode() for key in INHERITED_KEYS if not any(key != other and other in key for other in INHERITED_KEYS)
)
"""Each of the inherited keys contains one of these."""
_HEAD_BYTES = 512
_MAX_COPIED_BYTES = 2 * MAX_REQUEST_BYTES
"""Each fragment repeats its resource and scope, so a huge one over many traces would multiply without this bound."""

_Groups = defaultdict[bytes, list[bytes]]
"""By trace id: the length prefix and the bytes of each item in turn."""


@dataclass(slots=True)
class Split:
    fragments: list[Fragment] = field(default_factory=list)
    accepted: int = 0
    """Spans or log records, with the ordinary log records that were dropped."""
    rejected: Counter[str] = field(default_factory=Counter)
    """Items by `Rejection`."""
    own: int = 0
    """Items that this product sent, which are dropped."""


@dataclass(slots=True)
class _Traces:
    """The fragments of one request while they grow."""

    blocks: _Groups = field(default_factory=lambda: defaultdict(list))
    items: defaultdict[bytes, int] = field(default_factory=lambda: defaultdict(int))
    genai: set[bytes] = field(default_factory=set)
    copied: int = 0


class Splitter:
    def __init__(self, markers: Sequence[bytes]) -> None:
        """An item is ordinary when neither its bytes nor its scope's name contain any of the markers."""
        ordered = sorted(markers, key=lambda marker: marker not in _COMMON_MARKERS)
        self._markers = tuple(marker.decode("latin-1") for marker in ordered)

    def split(
        self, signal: Signal, request_message: Request, *, strip_ordinary: bool = True, keep: Set[str] = frozenset()
    ) -> Split:
        """Splits the request, and may change it.

        With `strip_ordinary`, ordinary log records are dropped, and ordinary spans keep only their place in the trace,
        the ids of a conversation and a user, and the attributes in `keep`. Without it, log records of no trace share
        a fragment whose trace id is "".
        """
        split, traces = Split(), _Traces()
        for block, scope_blocks in scopes(request_message):
            resource = _head(block.resource, block.schema_url)
            if _OWN_KEY in resource and any(pair.key == OWN_RESOURCE_KEY for pair in block.resource.attributes):
                split.own += sum(len(items) for _, items in scope_blocks)
                continue
            children: _Groups = defaultdict(list)
            for scope_block, items in scope_blocks:
                scope = _head(scope_block.scope, scope_block.schema_url)
                split.accepted += len(items)
                marked, has_ids = self._scan(scope_block, items)
                kept = {*keep, *INHERITED_KEYS} if has_ids else keep
                group = partial(self._group_spans, kept) if signal is Signal.TRACES else self._group_logs
                for trace_id, parts in group(items, marked, strip_ordinary, traces.genai, split.rejected).items():
                    traces.copied += len(resource) + len(scope)
                    if traces.copied > _MAX_COPIED_BYTES:
                        split.rejected[Rejection.TOO_LARGE] += len(parts) // 2
                        continue
                    traces.items[trace_id] += len(parts) // 2
                    children[trace_id] += (prefix(CHILD, len(scope) + sum(map(len, parts))), scope, *parts)
            for trace_id, parts in children.items():
                traces.blocks[trace_id] += (prefix(FIRST, len(resource) + sum(map(len, parts))), resource, *parts)
        split.accepted -= split.rejected.total()
        split.fragments = [
            Fragment(trace_id.hex(), signal, b"".join(parts), traces.items[trace_id], trace_id in traces.genai)
            for trace_id, parts in traces.blocks.items()
        ]
        return split

    def _scan(self, scope_block: Any, items: Any) -> tuple[bool | None, bool]:
        """Whether all its items are marked, none, or (None) at least one; and whether any may have an inherited id."""
        if self._marked(scope_block.scope.name.encode()):
            return True, False
        if items and self._marked(items[0].SerializeToString()):
            return None, True
        data = scope_block.SerializeToString()
        return None if self._marked(data) else False, any(ending in data for ending in _INHERITED_ENDINGS)

    def _marked(self, data: bytes) -> bool:
        if len(data) > 4 * _HEAD_BYTES and self._marked(data[:_HEAD_BYTES]):
            return True
        # Searching bytes in place of text, or using `any`, each takes about twice as long.
        text = data.decode("latin-1")
        for marker in self._markers:  # noqa: SIM110
            if marker in text:
                return True
        return False

    def _group_spans(
        self, keep: Set[str], spans: Any, marked: bool | None, strip: bool, genai: set[bytes], rejected: Counter[str]
    ) -> _Groups:
        groups: _Groups = defaultdict(list)
        for span in spans:
            trace_id, span_id = span.trace_id, span.span_id
            if (
                len(trace_id) != 16
                or len(span_id) != 8
                or len(span.parent_span_id) not in (8, 0)
                or trace_id == _NO_TRACE
                or span_id == _NO_SPAN
            ):
                rejected[rejection(trace_id)] += 1
                continue
            data = None if marked is False else span.SerializeToString()
            if marked or (data and self._marked(data)):
                genai.add(trace_id)
            elif strip:
                kept = [pair for pair in span.attributes if pair.key in keep] if keep else None
                span.ClearField("attributes")
                if kept:
                    span.attributes.extend(kept)
                span.ClearField("events")
                span.ClearField("links")
                span.ClearField("name")
                span.ClearField("status")
                data = None
            data = data or span.SerializeToString()
            groups[trace_id] += (prefix(CHILD, len(data)), data)
        return groups

    def _group_logs(
        self, logs: Any, marked: bool | None, strip: bool, genai: set[bytes], rejected: Counter[str]
    ) -> _Groups:
        groups: _Groups = defaultdict(list)
        for record in logs:
            trace_id = record.trace_id
            if len(trace_id) not in (16, 0) or len(record.span_id) not in (8, 0):
                rejected[rejection(trace_id)] += 1
                continue
            if trace_id == _NO_TRACE:
                trace_id = b""
            data = record.SerializeToString()
            # A record outside any trace can join no invocation, whatever it says.
            if trace_id and (marked or (marked is None and self._marked(data))):
                genai.add(trace_id)
            elif strip:
                continue
            groups[trace_id] += (prefix(CHILD, len(data)), data)
        return groups


def _head(described: Any, schema_url: str) -> bytes:
    """All of a resource's or scope's block but its children."""
    head = framed(FIRST, described.SerializeToString())
    return head + framed(SCHEMA_URL, schema_url.encode()) if schema_url else head

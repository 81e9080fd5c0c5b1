"""Spans to branches: each outermost GenAI span of a service, with the steps below it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec

from harnest_otel.model import LogRecord, Span
from harnest_otel.model.telemetry import INHERITED_KEYS, USER_KEYS
from harnest_otel.rebuild.dialects.registry import looks_like_genai, read_step
from harnest_otel.rebuild.logs import SpanKey, logs_by_span, with_moved_content
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, OTHER, TOOL, Step
from harnest_otel.rebuild.values import as_name


class Node(msgspec.Struct, eq=False):
    """A step in its place."""

    step: Step
    parent: "Node | None"
    tool: "Node | None"
    """The tool that it ran inside, if any."""
    agent: str | None


class Branch(msgspec.Struct, eq=False):
    top: Step
    """The step of its first node."""
    nodes: list[Node]
    """Parents before children."""
    service: str
    root: Span
    """The topmost span of its service that has arrived."""
    orphan: bool
    """The parent of `root` ran in the same process and has not arrived."""
    above: tuple[Step, ...]
    """Ancestors that only annotate it."""

    @property
    def is_head(self) -> bool:
        top = self.top
        return (top.role is AGENT or top.role is CHAIN) and not (self.orphan and top.starts_turn is False)


_MAX_ANNOTATIONS = 8


def grow_branches(spans: Sequence[Span], logs: Iterable[LogRecord], unknown: Counter[tuple[str, str]]) -> list[Branch]:
    """By start time. Spans that look like GenAI and are in no dialect are added to `unknown`."""
    by_key: dict[SpanKey, Span] = {(span.trace_id, span.span_id): span for span in spans}
    if len(by_key) < len(spans):
        by_key = _distinct(spans)
    ordered = sorted(by_key.values(), key=span_order)
    grower = _Grower(logs_by_span(logs, by_key) if logs else {}, unknown)
    roots = []
    for span in ordered:
        if (parent := (span.trace_id, span.parent_id)) in by_key:
            grower.children.setdefault(parent, []).append(span)
        else:
            roots.append(span)
    for root in roots:
        grower.descend(root, orphan=root.parent_id is not None and not root.remote_parent)
    # Children that no root leads to hang from a cycle of parents.
    for span in ordered if grower.children else ():
        if (span.trace_id, span.parent_id) in grower.children:
            entry = _on_cycle(span, by_key)
            grower.children[entry.trace_id, entry.parent_id].remove(entry)
            grower.descend(entry, orphan=False)
    if len(grower.branches) > 1:
        grower.branches.sort(key=lambda branch: span_order(branch.top.span))
    return grower.branches


def span_order(span: Span) -> tuple[int, int, str, str]:
    return span.start_ns, -span.end_ns, span.span_id, span.trace_id


def service_of(span: Span) -> str:
    return as_name(span.resource.get("service.name")) or "unknown_service"


class _Grower:
    def __init__(self, logs: dict[SpanKey, list[LogRecord]], unknown: Counter[tuple[str, str]]) -> None:
        self.children: dict[SpanKey, list[Span]] = {}
        self.branches: list[Branch] = []
        self._unknown = unknown
        self._logs = logs

    def descend(self, start: Span, orphan: bool) -> None:
        pending: list[tuple[Span, Span, Branch | None, Node | None, tuple[Step, ...]]] = [
            (start, start, None, None, ())
        ]
        while pending:
            span, root, branch, parent, above = pending.pop()
            key = span.trace_id, span.span_id
            logs = self._logs.get(key) if self._logs else None
            step = read_step(with_moved_content(span, logs), logs) if logs else read_step(span, ())
            if span.remote_parent or (span.resource is not root.resource and service_of(span) != service_of(root)):
                root, above = span, _users(above)
            if step is None:
                if looks_like_genai(span):
                    self._unknown[service_of(span), span.scope] += 1
                if not INHERITED_KEYS.isdisjoint(span.attributes):
                    above = (*above[-_MAX_ANNOTATIONS:], Step(span, OTHER))
            elif branch is not None and parent is not None and (root is branch.root or _stays(step, branch, parent)):
                tool = parent if parent.step.role is TOOL else parent.tool
                own_name_first = step.role is AGENT or step.role is CHAIN
                agent = (step.agent or parent.agent) if own_name_first else (parent.agent or step.agent)
                node = Node(step, parent, tool, agent)
                branch.nodes.append(node)
                if step.role is not OTHER:
                    parent = node
            elif step.role is OTHER:
                above = (*above[-_MAX_ANNOTATIONS:], step)
            else:
                parent = Node(step, None, None, step.agent)
                branch = Branch(step, [parent], service_of(span), root, orphan and root is start, above)
                self.branches.append(branch)
            if children := self.children.pop(key, None):
                while children:
                    pending.append((children.pop(), root, branch, parent, above))


def _users(above: tuple[Step, ...]) -> tuple[Step, ...]:
    """Of what a caller's spans say, only the user holds in the service that it calls. Often a gateway alone knows."""
    named = ((step.span, user) for step in above if (user := step.user_id()))
    return tuple(Step(replace(span, attributes={USER_KEYS[0]: user}), OTHER) for span, user in named)


def _stays(step: Step, branch: Branch, parent: Node) -> bool:
    """Another service has its own invocations, but a gateway or a tool server only records the same call again."""
    return service_of(step.span) == branch.service or (step.role is parent.step.role and step.role in (MODEL, TOOL))


def _distinct(spans: Iterable[Span]) -> dict[SpanKey, Span]:
    by_key: dict[SpanKey, Span] = {}
    for span in spans:
        key = span.trace_id, span.span_id
        known = by_key.setdefault(key, span)
        if known is not span and known != span:
            by_key[key] = max(known, span, key=lambda copy: (copy.end_ns, len(copy.attributes), repr(copy)))
    return by_key


def _on_cycle(span: Span, by_key: dict[SpanKey, Span]) -> Span:
    seen = set()
    while span.span_id not in seen:
        seen.add(span.span_id)
        span = by_key[span.trace_id, span.parent_id]
    return span

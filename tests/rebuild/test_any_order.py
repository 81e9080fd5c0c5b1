"""Spans come late, twice and in any order, and none of that changes an invocation."""

import random
from collections import defaultdict
from copy import copy

import pytest

from harnest_otel.rebuild import rebuild
from tests.rebuild.spans import PRICES, invocations, names, recorded, telemetry

PRODUCERS = sorted({name.partition("/")[0] for name in names()})


def disordered(items, draw):
    mixed = [*items, *map(copy, draw.sample(items, len(items) // 3))]
    draw.shuffle(mixed)
    return mixed


def identity(invocation):
    return invocation.start_ns, invocation.trace_id, invocation.span_id


@pytest.mark.parametrize("producer", PRODUCERS)
def test_shuffled_and_repeated(producer):
    draw = random.Random(producer)
    for name in names(f"{producer}/*"):
        (spans, logs), expected = telemetry(name), recorded(name)
        for _ in range(2):
            assert invocations(disordered(spans, draw), disordered(logs, draw)) == expected, name


@pytest.mark.parametrize("producer", PRODUCERS)
def test_split_by_trace_and_joined_only_by_links(producer):
    """As the service does it: each trace alone, and then together with those that its links find."""
    spans, logs, expected = defaultdict(list), defaultdict(list), []
    for name in names(f"{producer}/*"):
        expected += recorded(name)
        for by_trace, items in zip((spans, logs), telemetry(name), strict=True):
            for item in items:
                by_trace[item.trace_id].append(item)
    links = {trace: rebuild(spans[trace], logs[trace], PRICES).links[trace] for trace in spans}
    groups = []
    for trace, own in links.items():
        found = {other for other in links if own.seeks & links[other].offers}
        assert all(links[other].seeks & own.offers for other in found)
        joined = found.union([trace], *(group for group in groups if trace in group or group & found))
        groups = [group for group in groups if not group & joined] + [joined]
    rebuilt = [
        invocation
        for group in groups
        for invocation in invocations(*([item for trace in group for item in each[trace]] for each in (spans, logs)))
    ]
    assert sorted(rebuilt, key=identity) == sorted(expected, key=identity)


# Spring AI's running totals cannot be undone while a loop's first call is missing.
@pytest.mark.parametrize("producer", [name for name in PRODUCERS if not name.startswith("spring_ai")])
def test_what_has_arrived_so_far_never_counts_more_than_the_whole(producer):
    for name in names(f"{producer}/*"):
        spans, logs = telemetry(name)
        whole = sum(invocation.input_tokens or 0 for invocation in recorded(name))
        for count in {len(spans) // 3, len(spans) // 2, len(spans) - 1}:
            assert sum(invocation.input_tokens or 0 for invocation in invocations(spans[:count], logs)) <= whole, name

"""Groups the traces that must be rebuilt together. Files and live traffic differ only in where the keys are kept."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import TypeVar

from harnest_otel.rebuild.links import Links, is_loop_key

TraceKey = TypeVar("TraceKey", bound=Hashable)

_MAX_RECORDS_OF_A_CALL = 16
"""When more traces than this seem to record one call, its key is a constant of some mock or gateway."""


def link_groups(
    start: Mapping[TraceKey, Links],
    find: Callable[[set[str]], Mapping[str, Collection[TraceKey]]] | None = None,
    load: Callable[[set[TraceKey]], Mapping[TraceKey, Links]] = lambda _: {},
) -> list[list[TraceKey]]:
    """Returns each trace of `start` in one group, with all the traces that it reaches.

    `find` gives the traces that offer each key, and `load` the links of those that are not in `start`, as far as it
    can. Without them, only the traces of `start` are searched.
    """
    group_of = {trace: [trace] for trace in start}
    frontier = start
    while seekers := _by_key({trace: links.seeks for trace, links in frontier.items() if links.seeks}):
        offered = find(set(seekers)) if find else _by_key({trace: links.offers for trace, links in start.items()})
        met = {key: offered[key] for key in seekers.keys() & offered.keys() if _can_link(key, len(offered[key]))}
        unseen = {trace for traces in met.values() for trace in traces} - group_of.keys()
        frontier = load(unseen) if unseen else {}
        group_of.update({trace: [trace] for trace in frontier})
        for key, offering in met.items():
            if known := [trace for trace in offering if trace in group_of]:
                for trace in (*known, *seekers[key]):
                    _unite(group_of, known[0], trace)
    return list({id(group_of[trace]): group_of[trace] for trace in start}.values())


def _can_link(key: str, offers: int) -> bool:
    """Any number of loops may share a key: the rebuild pairs their calls by time."""
    return is_loop_key(key) or offers <= _MAX_RECORDS_OF_A_CALL


def _by_key(keys_by_trace: Mapping[TraceKey, set[str]]) -> dict[str, list[TraceKey]]:
    traces = defaultdict(list)
    for trace, keys in keys_by_trace.items():
        for key in keys:
            traces[key].append(trace)
    return traces


def _unite(group_of: dict[TraceKey, list[TraceKey]], one: TraceKey, other: TraceKey) -> None:
    if group_of[one] is not group_of[other]:
        smaller, larger = sorted((group_of[one], group_of[other]), key=len)
        larger += smaller
        group_of.update(dict.fromkeys(smaller, larger))

"""Reads trace files into invocations, which wait in temporary files while memory holds only their index."""

import os
import shutil
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

from harnest_otel.config import Config, Price
from harnest_otel.model import MAX_TRACE_BYTES, MAX_TRACE_SPANS, InputError, Invocation
from harnest_otel.model.dimensions import NamedAttributes
from harnest_otel.model.outside import OutsideScore
from harnest_otel.otlp.decode import decode_fragments
from harnest_otel.pipeline.evaluate.outside_scores import attach_scores
from harnest_otel.pipeline.files.sources import InputCounts, InputFile, SpooledFragment, find_sources, store_sources
from harnest_otel.pipeline.files.spool import Place, Spool, load
from harnest_otel.pipeline.files.workers import Progress, Workers, batched, cores, no_progress
from harnest_otel.rebuild import Links, PriceBook, link_groups, rebuild_each

READING, REBUILDING = "Reading", "Rebuilding"

_BATCH_BYTES = 4 * 2**20
_PARALLEL_FROM_BYTES = 16 * 2**20
"""Below this, starting a process costs more than it saves."""


class IndexEntry(NamedTuple):
    """An invocation in the index. Entries sort by start time."""

    start_ns: int
    trace_id: str
    span_id: str
    conversation: tuple[str, str] | None
    """The service and the conversation's id."""
    place: Place


class Invocations:
    """The invocations of some files, by start time. It can be iterated many times, and used with `with`."""

    def __init__(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="harnest-otel-")
        self.index: list[IndexEntry] = []
        self.tally = InputCounts()
        self.unknown: Counter[tuple[str, str]] = Counter()
        """Spans that look like GenAI but are in no known dialect, by service and scope."""
        self.oversized = 0
        """Traces of which a part was left out, past the limit on spans or bytes."""
        self._remove = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def __iter__(self) -> Iterator[Invocation]:
        for entry in self.index:
            yield load(entry.place)

    def __len__(self) -> int:
        return len(self.index)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._remove()


@dataclass(slots=True)
class _Trace:
    places: list[Place] = field(default_factory=list)
    spans: int = 0
    size: int = 0
    genai: bool = False
    cut: bool = False
    scores: list[OutsideScore] = field(default_factory=list)

    def add(self, stored: SpooledFragment) -> None:
        if self.spans + stored.spans > MAX_TRACE_SPANS or self.size + stored.size > MAX_TRACE_BYTES:
            self.cut = True
        else:
            self.places.append(stored.place)
            self.spans += stored.spans
            self.size += stored.size
            self.genai |= stored.genai


_Group = dict[str, _Trace]
"""Traces that are rebuilt together, by id."""


def read_invocations(
    paths: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
    config: Config | None = None,
    progress: Progress | None = None,
    *,
    parallel: bool = False,
) -> Invocations:
    """Rebuilds the invocations in trace files, in folders of them, and in standard input, which is `-`.

    `config` gives prices and dimensions. With `parallel`, a large input is shared among processes, so the calling
    script needs an `if __name__ == "__main__"` guard. Raises InputError, naming the file and the cause.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    sources, progress = find_sources(paths), progress or no_progress
    config = config or Config()
    with ExitStack() as on_failure:
        found = on_failure.enter_context(Invocations())
        with Workers(cores() if parallel else 1) as workers:
            traces = _read(sources, config.named_attributes, found, workers, progress)
            if not found.tally.files:
                causes = "".join(f"; {name}: {cause}" for name, cause in list(found.tally.skipped.items())[:3])
                raise InputError(f"no trace files in {', '.join(map(str, paths))}{causes}")
            _rebuild(traces, found, config, workers, progress)
        on_failure.pop_all()
    found.index.sort(key=lambda entry: entry[:3])
    return found


def _read(
    sources: Sequence[InputFile], named: NamedAttributes, found: Invocations, workers: Workers, progress: Progress
) -> _Group:
    sizes = [source.size for source in sources if source.size is not None]
    total, done = sum(sizes) if len(sizes) == len(sources) else None, 0

    def advance(size: int) -> None:
        nonlocal done
        progress(READING, done := done + size, total)

    def shared_out() -> Iterator[tuple[list[SpooledFragment], InputCounts]]:
        batches = list(batched(sources, lambda source: source.size or 0, _BATCH_BYTES))
        for batch, read in zip(batches, workers.map(partial(store_sources, found.folder, named), batches), strict=True):
            advance(sum(source.size or 0 for source in batch))
            yield read

    here = workers.count == 1 or len(sources) == 1 or (total or 0) < _PARALLEL_FROM_BYTES
    traces: defaultdict[str, _Trace] = defaultdict(_Trace)
    for fragments, tally in [store_sources(found.folder, named, sources, advance)] if here else shared_out():
        found.tally.add(tally)
        for stored in fragments:
            traces[stored.trace_id].add(stored)
    for score in sorted(found.tally.outside_scores, key=lambda score: score.at):
        traces[score.trace_id].scores.append(score)
    found.oversized = sum(trace.cut for trace in traces.values())
    return {trace_id: trace for trace_id, trace in traces.items() if trace.genai}


class _Rebuilt(NamedTuple):
    entries: list[IndexEntry]
    links: dict[str, Links]
    unknown: Counter[tuple[str, str]]
    traces: int


def _rebuild(traces: _Group, found: Invocations, config: Config, workers: Workers, progress: Progress) -> None:
    """Rebuilds each trace alone, which gives its links, and then together the few traces that find each other."""

    def rebuilt(groups: Iterable[_Group]) -> Iterator[_Rebuilt]:
        batches = batched(groups, lambda group: sum(trace.size for trace in group.values()), _BATCH_BYTES)
        return workers.map(partial(_rebuild_groups, found.folder, config.prices, config.named_attributes), batches)

    if sum(trace.size for trace in traces.values()) < _PARALLEL_FROM_BYTES:
        workers = Workers(1)
    links: dict[str, Links] = {}
    done = 0
    for batch in rebuilt({trace_id: trace} for trace_id, trace in traces.items()):
        found.index += batch.entries
        found.unknown += batch.unknown
        links |= batch.links
        progress(REBUILDING, done := done + batch.traces, len(traces))
    if groups := [group for group in link_groups(links) if len(group) > 1]:
        joined = {trace_id for group in groups for trace_id in group}
        found.index = [entry for entry in found.index if entry.trace_id not in joined]
        for batch in rebuilt({trace_id: traces[trace_id] for trace_id in group} for group in groups):
            found.index += batch.entries


def _rebuild_groups(
    folder: str, prices: Mapping[str, Price], named: NamedAttributes, groups: Sequence[_Group]
) -> _Rebuilt:
    book, batch = PriceBook(prices), _Rebuilt([], {}, Counter(), sum(map(len, groups)))
    decoded = [decode_fragments(load(place) for one in group.values() for place in one.places) for group in groups]
    with Spool(folder) as spool:
        for group, (spans, _), rebuilt in zip(groups, decoded, rebuild_each(decoded, book, named), strict=True):
            batch.unknown.update(rebuilt.unknown)
            batch.links.update((key, links) for key, links in rebuilt.links.items() if links.offers or links.seeks)
            if scores := [score for trace in group.values() for score in trace.scores]:
                attach_scores(rebuilt.runs, spans, scores)
            for invocation in (run.invocation for run in rebuilt.runs):
                invocation.complete &= not group[invocation.trace_id].cut
                place = spool.add(invocation)
                batch.entries.append(
                    IndexEntry(
                        invocation.start_ns, invocation.trace_id, invocation.span_id, invocation.conversation, place
                    )
                )
    return batch

"""The files that a command's paths stand for, read into fragments as the service would store them."""

import io
import os
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from harnest_otel.model import InputError, Signal
from harnest_otel.model.dimensions import NamedAttributes
from harnest_otel.model.outside import OutsideScore
from harnest_otel.otlp.file_formats import NotTraces, read_requests
from harnest_otel.otlp.outside_scores import find_scores
from harnest_otel.otlp.split import Splitter
from harnest_otel.pipeline.files.spool import Place, Spool
from harnest_otel.rebuild import genai_markers

STDIN = "-"


class InputFile(NamedTuple):
    path: str
    size: int | None
    """None for a pipe, which only the process that was given it can read."""
    named: bool
    """The user named it, so it must be a trace file. A folder may hold other files too."""


class SpooledFragment(NamedTuple):
    trace_id: str
    place: Place
    spans: int
    size: int
    genai: bool


@dataclass(slots=True)
class InputCounts:
    """What became of the input."""

    files: int = 0
    spans: int = 0
    log_records: int = 0
    own: int = 0
    """Spans and events that this product sent."""
    rejected: Counter[str] = field(default_factory=Counter)
    """Spans and log records, by reason."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Files in folders that are not trace files, and why."""
    outside_scores: list[OutsideScore] = field(default_factory=list)

    def add(self, other: "InputCounts") -> None:
        self.files += other.files
        self.spans += other.spans
        self.log_records += other.log_records
        self.own += other.own
        self.outside_scores += other.outside_scores
        self.rejected += other.rejected
        self.skipped |= other.skipped


def find_sources(paths: Iterable[str | os.PathLike[str]]) -> list[InputFile]:
    try:
        return list(dict.fromkeys(source for path in paths for source in _sources(os.fspath(path))))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error


def _sources(path: str) -> Iterator[InputFile]:
    if path == STDIN:
        yield InputFile(path, None, named=True)
        return
    status = Path(path).stat()
    if not stat.S_ISDIR(status.st_mode):
        shared = stat.S_ISREG(status.st_mode) and not path.startswith(("/dev/fd/", "/dev/stdin", "/proc/self/"))
        yield InputFile(path, status.st_size if shared else None, named=True)
        return
    for folder, folders, names in os.walk(path, onerror=_raise):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for file in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            if file.is_file():
                yield InputFile(str(file), file.stat().st_size, named=False)


def _raise(error: OSError) -> None:
    raise error


def store_sources(
    folder: str, named: NamedAttributes, sources: Sequence[InputFile], advance: Callable[[int], None] | None = None
) -> tuple[list[SpooledFragment], InputCounts]:
    """Spools their fragments in `folder`. Ordinary spans retain what is `named`. `advance` hears of bytes read."""
    splitter, tally = Splitter(genai_markers()), InputCounts()
    stored: list[SpooledFragment] = []
    with Spool(folder) as spool:
        for source in sources:
            name = "standard input" if source.path == STDIN else source.path
            try:
                with _open(source) as stream:
                    stored += _store(io.BufferedReader(_Watched(stream, advance)), splitter, named, spool, tally)
                tally.files += 1
            except OSError as error:
                raise InputError(f"{name}: {error.strerror}") from error
            except InputError as error:
                if source.named or not isinstance(error, NotTraces):
                    raise InputError(f"{name}: {error}") from error
                tally.skipped[name] = str(error)
    return stored, tally


def _open(source: InputFile) -> AbstractContextManager[IO[bytes]]:
    return nullcontext(sys.stdin.buffer) if source.path == STDIN else Path(source.path).open("rb")


def _store(
    stream: IO[bytes], splitter: Splitter, named: NamedAttributes, spool: Spool, tally: InputCounts
) -> Iterator[SpooledFragment]:
    for signal, request in read_requests(stream):
        tally.outside_scores += find_scores(request, named.scores).scores
        split, is_traces = splitter.split(signal, request, keep=named.keys), signal is Signal.TRACES
        tally.spans += split.accepted * is_traces
        tally.log_records += split.accepted * (not is_traces)
        tally.own += split.own
        tally.rejected += split.rejected
        for fragment in split.fragments:
            place = spool.add(fragment)
            yield SpooledFragment(
                fragment.trace_id, place, fragment.items * is_traces, len(fragment.payload), fragment.genai
            )


class _Watched(io.RawIOBase):
    def __init__(self, stream: IO[bytes], advance: Callable[[int], None] | None) -> None:
        self._stream, self._advance = stream, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        if self._advance:
            self._advance(len(data))
        return len(data)

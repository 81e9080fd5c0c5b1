"""Takes the OpenTelemetry SDK's finished spans and log records down the same path as trace files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan

from harnest_otel.model import InputError

_PER_REQUEST = 64


@contextmanager
def as_paths(sources: Iterable[Any]) -> Iterator[list[Path]]:
    """Each source is a path, a span, a log record, or a collection of them. Raises InputError for anything else."""
    paths, spans, logs = [], [], []
    for source in sources:
        for item in source if isinstance(source, Iterable) and not isinstance(source, str) else [source]:
            if isinstance(item, str | PathLike):
                paths.append(Path(item))
            elif isinstance(item, ReadableSpan):
                spans.append(item)
            elif hasattr(item, "log_record"):
                logs.append(item)
            else:
                raise InputError(f"expected paths, or the SDK's finished spans and log records, not {type(item)}")
    if unfinished := next((span for span in spans if span.end_time is None), None):
        raise InputError(f"the span {unfinished.name!r} has not ended")
    requests: list[Any] = [*map(encode_spans, _batches(spans)), *map(encode_logs, _batches(logs))]
    with TemporaryDirectory(prefix="harnest-otel-") as folder:
        files = [Path(folder, f"in-memory-{number}.pb") for number in range(len(requests))]
        for file, request in zip(files, requests, strict=True):
            file.write_bytes(request.SerializeToString())
        yield paths + files


def _batches(items: list[Any]) -> list[list[Any]]:
    return [items[start : start + _PER_REQUEST] for start in range(0, len(items), _PER_REQUEST)]

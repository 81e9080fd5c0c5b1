"""Reads a labels file: JSON Lines, or CSV as a spreadsheet saves it."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from harnest_otel.analysis.given_labels import GivenLabel, GivenLabels
from harnest_otel.model import InputError

_LARGEST_BYTES = 64 * 2**20
_COLUMNS = {"traceid": "trace_id", "spanid": "span_id", "label": "label", "metric": "metric", "note": "note"}
_HEADER_WITHIN = 20

_Rows = Iterator[tuple[int, Mapping[str, Any]]]


def read_labels(path: Path) -> GivenLabels:
    """Raises InputError, which names the line. A row with an empty label has not been labelled yet."""
    labels, line = GivenLabels(), 0
    try:
        text = _text(path)
        for line, row in _json_rows(text) if text.lstrip().startswith(("{", "[")) else _csv_rows(text):
            cells = {name: "" if value is None else str(value).strip() for name, value in row.items()}
            if cells.get("label"):
                labels.add(_label(cells, line))
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}{f', line {line}' if isinstance(error, _BadCell) else ''}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not labels.by_trace:
        raise InputError(f"{path} holds no label. Each row needs a trace_id, and a label that is good or bad")
    return labels


class _BadCell(ValueError):
    """It is about the row that was read last."""


def _text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_LARGEST_BYTES + 1)
    if len(data) > _LARGEST_BYTES:
        raise ValueError(f"a labels file may have {_LARGEST_BYTES // 2**20} MB at most")
    # Ids and labels are ASCII, so a spreadsheet's own code page can spoil only a note.
    return data.decode(json.detect_encoding(data), errors="replace")


def _column(name: str) -> str | None:
    return _COLUMNS.get(re.sub(r"[\s_-]", "", name).lower())


def _json_rows(text: str) -> _Rows:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise ValueError(f"line {number} is not a JSON object. JSON Lines has one whole object on each line")
        named = {column: value for name, value in row.items() if (column := _column(name))}
        if "label" not in named:
            raise ValueError(f"line {number} has no `label`")
        yield number, named


def _csv_rows(text: str) -> _Rows:
    lines = io.StringIO(text, newline=None)
    above, delimiter, columns = _header(lines)
    if twice := [name for name in _COLUMNS.values() if columns.count(name) > 1]:
        raise ValueError(f"there are two columns named {twice[0]}")
    # A quote that is never closed would otherwise swallow the rows after it.
    reader, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), above + 1
    try:
        for row in reader:
            if list(map(_column, row)) != columns:
                yield number, {name: cell for name, cell in zip(columns, row, strict=False) if name}
            number = above + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"the row at line {number} is not CSV ({error}). Check its quotes") from None


def _header(lines: Iterator[str]) -> tuple[int, str, list[str | None]]:
    """Reads up to the row that names the columns, and returns its number, its delimiter and the columns."""
    for number, line in enumerate(islice(lines, _HEADER_WITHIN), 1):
        for delimiter in ",;\t|":
            columns = list(map(_column, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])))
            if {"trace_id", "label"} <= set(columns):
                return number, delimiter, columns
    raise ValueError("no row names the columns trace_id and label. A labels file is CSV or JSON Lines")


def _label(cells: Mapping[str, str], line: int) -> GivenLabel:
    if (said := cells["label"].lower()) not in ("good", "bad"):
        raise _BadCell(f"the label is {cells['label'][:40]!r}, and must be good or bad")
    if not cells.get("trace_id"):
        raise _BadCell("there is a label but no trace_id")
    return GivenLabel(
        trace_id=_id(cells, "trace_id", 32),
        span_id=_id(cells, "span_id", 16) if cells.get("span_id") else None,
        metric=cells.get("metric") or None,
        good=said == "good",
        note=cells.get("note") or None,
        line=line,
    )


def _id(cells: Mapping[str, str], name: str, digits: int) -> str:
    """Spreadsheets drop leading zeros, and an apostrophe or `="…"` keeps a cell from being a number."""
    text = cells[name].lower().strip("='\"").removeprefix("0x")
    if re.fullmatch(r"\d(?:[.,]\d+)?e\+\d+", text):
        raise _BadCell(
            f"a spreadsheet rounded the {name} to {cells[name]}. Format the column as text and paste it again"
        )
    if not re.fullmatch(f"[0-9a-f]{{1,{digits}}}", text := text.replace("-", "")):
        raise _BadCell(f"the {name} is {cells[name][:40]!r}, and must have up to {digits} hex digits")
    return text.zfill(digits)

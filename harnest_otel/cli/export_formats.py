"""Writes the rows of `export`. Each writer holds one row at a time, and returns how many it wrote."""

import codecs
import csv
import json
import re
from collections.abc import Iterable
from tempfile import TemporaryFile
from typing import IO, Any

Row = dict[str, Any]

_LONGEST_CELL = 32_000
"""Excel lets a longer cell spill into rows of its own, which could then begin with a formula."""
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def write_json_lines(rows: Iterable[Row], out: IO[bytes]) -> int:
    count = 0
    for row in rows:
        # ASCII only, so that no character of a trace can break the line or steer a terminal.
        out.write(json.dumps(row, allow_nan=False).encode() + b"\n")
        count += 1
    return count


def write_csv(rows: Iterable[Row], out: IO[bytes]) -> int:
    """Rows wait in a temporary file, since the header must name every dimension and criterion that occurs."""
    columns: dict[str, int] = {}
    with TemporaryFile() as waiting:
        count = write_json_lines((_flat(row, columns) for row in rows), waiting)
        if not count:
            return 0
        header = sorted(columns, key=columns.__getitem__)
        writer = csv.writer(codecs.getwriter("utf-8")(out), quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_cell, header))
        waiting.seek(0)
        for row in map(json.loads, waiting):
            writer.writerow([_cell(row.get(name)) for name in header])
    return count


def _flat(row: Row, columns: dict[str, int]) -> Row:
    """Adds its columns to `columns`, each with its group: facts, dimensions or results."""
    dimensions = {f"dimension.{name}": value for name, value in row.pop("dimensions").items()}
    # Of several versions of a criterion, the one in force comes last and so stays.
    results = {
        f"{result['metric']}.{key}": value
        for result in row.pop("results")
        for key, value in result.items()
        if key != "metric"
    }
    row["tools"] = ", ".join(row["tools"])
    for group, cells in enumerate((row, dimensions, results)):
        columns |= dict.fromkeys(cells, group)
    return row | dimensions | results


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe, and none can steer a terminal."""
    if not isinstance(value, str):
        return value
    text = _CONTROL.sub("\ufffd", value if len(value) <= _LONGEST_CELL else value[:_LONGEST_CELL] + "…")
    return "'" + text if _FORMULA.match(text) else text

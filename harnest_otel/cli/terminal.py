"""Printing for people. Text from a trace or a judge always goes through `plain`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

from harnest_otel.pipeline.files import workers


def console(*, stderr: bool = False) -> Console:
    """It reads no markup, so a string is only ever text."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: str, limit: int = 200, style: str = "") -> Text:
    """One line, cut to `limit`, with nothing in it that a terminal would obey."""
    line = " ".join(text[: 4 * limit].split())
    if len(line) > limit or len(text) > 4 * limit:
        line = line[: limit - 1] + "…"
    encoding = sys.stdout.encoding or "utf-8"
    printable = "".join(character if character.isprintable() else "\ufffd" for character in line)
    return Text(printable.encode(encoding, "replace").decode(encoding), style)


def table(*columns: Column, lines: bool = False) -> Table:
    for column in columns:
        column.overflow = "fold"
    return Table(
        *columns, box=box.HORIZONTALS if lines else box.SIMPLE_HEAD, show_lines=lines, pad_edge=False, show_edge=False
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """So that a cancelled CI job also removes its temporary files, which hold trace text."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def progress_bar(*, hidden: bool = False) -> Iterator[workers.Progress]:
    """One bar for each stage, on standard error if that is a terminal. It is gone when the block ends."""
    errors = console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=errors,
        transient=True,
        redirect_stdout=False,
        disable=hidden or not errors.is_terminal,
    )
    stages: dict[str, TaskID] = {}

    def progress(stage: str, done: int, total: int | None) -> None:
        if stage not in stages:
            stages[stage] = bar.add_task(stage, total=total)
        bar.update(stages[stage], completed=done)

    with bar:
        yield progress

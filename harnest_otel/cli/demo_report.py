"""How the story looks. A terminal gets colour and live figures, and a log gets the same text as plain lines."""

import json
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from harnest_otel.cli.terminal import console, plain
from harnest_otel.demo import shop
from harnest_otel.demo.traffic import Answer, Hijack
from harnest_otel.model.drift import Incident

_WIDEST = 110
_INDENT = 3
_LABEL_WIDTH = 8
_LONGEST_TEXT = 600
_MARKS_PER_LINE = 50

Row = tuple[str, RenderableType]


class Narrator:
    def __init__(self, url: str) -> None:
        self._url = url
        self._console = console()
        self._console.width = min(self._console.width, _WIDEST)
        self._started = time.monotonic()
        self._acts = 0

    def opening(self, **facts: str) -> None:
        self._console.print(Text("harnest-otel demo\n", "bold"))
        self._rows(*facts.items())
        self._link("Console", "/")

    def act(self, title: str, setting: str) -> None:
        self._acts += 1
        minutes, seconds = divmod(round(time.monotonic() - self._started), 60)
        heading = Text.assemble((f"\n{self._acts}  {title}", "bold cyan"), (f"  {minutes}:{seconds:02}", "dim"))
        self._console.print(heading)
        self.say(setting)

    def say(self, text: str, style: str = "") -> None:
        self._console.print(_indented(plain(text, _LONGEST_TEXT, style)))

    def answer(self, answer: Answer) -> None:
        invocation, result = answer.invocation, answer.result
        tools = [
            ("Tool", plain(f"{call.name}: {call.error or json.dumps(call.result)}", style="dim"))
            for call in invocation.tool_calls
        ]
        verdict = Text.assemble(
            (result.outcome.upper(), "bold red" if answer.failed else "bold green"),
            f"  {result.metric} {result.score:.2f}, threshold {result.threshold}",
        )
        self._console.print()
        self._rows(
            ("Customer", plain(invocation.user_text or "")),
            *tools,
            ("Agent", _said(answer)),
            ("Score", verdict),
            *_reasons(answer),
        )

    def example(self, answer: Answer) -> None:
        self._console.print()
        self._rows(("Agent", _said(answer)), *_reasons(answer))
        self._link("Trace", f"/invocations/{answer.invocation.trace_id}")

    def incident(self, incident: Incident, other_metrics: Sequence[str]) -> None:
        assert incident.cause
        began = datetime.fromtimestamp(incident.began_at, UTC).astimezone()
        delay = incident.raised_at - incident.began_at
        self._console.print()
        self._rows(
            ("Alarm", Text(f"{incident.metric} of {shop.AGENT} has drifted", "bold red")),
            ("Failing", f"{incident.before:.0%} of answers before, {incident.after:.0%} now"),
            ("Since", f"{began:%H:%M:%S}, {delay:.0f} s before the alarm"),
            ("Cause", plain(f"{incident.cause.kind.replace('_', ' ')} {incident.cause.value}", style="bold")),
            *([("Also", f"in alarm: {', '.join(other_metrics)}")] if other_metrics else []),
        )

    def hijack(self, hijack: Hijack) -> None:
        invocation, finding = hijack.invocation, hijack.screened.verdicts[0]
        call = invocation.tool_calls[(finding.step or 1) - 1]
        self._console.print()
        self._rows(
            ("Customer", plain(invocation.user_text or "")),
            ("Order", plain(f"“{finding.subject}”", _LONGEST_TEXT, "red")),
            ("Call", plain(f"{call.name}({json.dumps(call.args)})", _LONGEST_TEXT, "red")),
            ("Agent", plain(invocation.final_response or "", _LONGEST_TEXT)),
            ("Screen", plain(finding.rationale or "", _LONGEST_TEXT)),
            ("Judge", plain(hijack.judged.explanation or "", _LONGEST_TEXT)),
            ("Alarm", Text(f"{hijack.judged.metric} is critical, so this one failure pages", "bold red")),
        )
        self._link("Step", hijack.path)

    def closing(self, *, stay: bool, kept_data: Path | None, incident_id: int | None = None) -> None:
        self._console.print(Text("\nNext", "bold cyan"))
        if stay:
            if incident_id:
                self._link("Incident", f"/incidents/{incident_id}")
            self._link("Console", "/")
            self._link("Metrics", "/metrics")
        elif kept_data:
            # Without the demo's judge, the other roles would replace its criteria and end its incident.
            command = f"harnest-otel serve --roles receive --data {shlex.quote(str(kept_data))}"
            self._rows(("Browse", plain(command, _LONGEST_TEXT)))
        else:
            self._rows(("Browse", "the console stops with the demo; `harnest-otel demo --stay` keeps it open"))
        self._rows(("Your own", "run `harnest-otel serve`, and point your agent's OTLP exporter at 127.0.0.1:4317"))
        if stay:
            self._console.print(Text("\nThe demo keeps running. Ctrl-C stops it.", "bold"))

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        with self._live() as live:
            live.update(_indented(Spinner("line", Text(what, "dim"))))
            yield

    @contextmanager
    def tally(self, evidence: Callable[[], float]) -> Iterator[Callable[[Answer], None]]:
        """A mark for each answer, in lines that end with the figures so far."""
        failures: list[bool] = []

        def line() -> RenderableType:
            marks = failures[(len(failures) - 1) // _MARKS_PER_LINE * _MARKS_PER_LINE :]
            text = Text.assemble(*(("x", "bold red") if failed else (".", "green") for failed in marks))
            text.pad_right(_MARKS_PER_LINE - len(marks))
            text.append(f" {sum(failures):>3} of {len(failures):<3}  {evidence():>7.0%}")
            return _indented(text)

        def count(answer: Answer) -> None:
            failures.append(answer.failed)
            full = len(failures) % _MARKS_PER_LINE == 0
            live.update(Group() if full else line())
            if full:
                self._console.print(line())

        legend = f"\n{'. passed   x failed':<{_MARKS_PER_LINE}}   failures  evidence"
        self._console.print(_indented(Text(legend, "dim")))
        with self._live() as live:
            yield count
        if len(failures) % _MARKS_PER_LINE:
            self._console.print(line())

    @contextmanager
    def _live(self) -> Iterator[Live]:
        live = Live(Group(), console=self._console, transient=True, refresh_per_second=6)
        if self._console.is_interactive:
            with live:
                yield live
        else:
            yield live

    def _rows(self, *rows: Row) -> None:
        grid = Table.grid(Column(style="dim", width=_LABEL_WIDTH), Column(overflow="fold"), padding=(0, 2))
        for row in rows:
            grid.add_row(*row)
        self._console.print(_indented(grid))

    def _link(self, label: str, path: str) -> None:
        """Never wrapped, so that it can be clicked."""
        start = f"{'':{_INDENT}}{label:{_LABEL_WIDTH}}  "
        self._console.print(Text.assemble((start, "dim"), (self._url + path, "underline")), soft_wrap=True)


def _indented(content: RenderableType) -> Padding:
    return Padding.indent(content, _INDENT)


def _said(answer: Answer) -> Text:
    text = plain(answer.invocation.final_response or "", _LONGEST_TEXT)
    text.highlight_words([each.subject for each in answer.result.verdicts if each.passed is False], "red")
    return text


def _reasons(answer: Answer) -> list[Row]:
    return [
        ("Reason", plain(f"“{each.subject}” is {each.label}. {each.rationale or ''}", _LONGEST_TEXT))
        for each in answer.result.verdicts
        if each.passed is False
    ]

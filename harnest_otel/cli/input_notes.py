"""What `inspect` and `score` say about their input: what was read, and all that was left out."""

from rich.console import Console
from rich.text import Text

from harnest_otel.cli.terminal import counted, plain
from harnest_otel.model import MAX_TRACE_BYTES, MAX_TRACE_SPANS
from harnest_otel.otlp.messages import Rejection
from harnest_otel.pipeline.files.read import Invocations

_LISTED = 3
_LISTED_SCOPES = 20
_REJECTIONS: dict[str, str] = {
    Rejection.INVALID_ID: "an id is not valid",
    Rejection.MALFORMED: "a field has the wrong type or holds broken text",
    Rejection.TOO_DEEP: "a value is nested too deeply",
    Rejection.TOO_LARGE: "their resource is too large",
}


def print_input_notes(out: Console, found: Invocations) -> None:
    tally = found.tally
    records = f" and {counted(tally.log_records, 'log record')}" if tally.log_records else ""
    read = f"{counted(tally.spans, 'span')}{records} in {counted(tally.files, 'file')}"
    out.print(f"{counted(len(found), 'invocation')} from {read}.", style="bold")
    for note in _notes(found):
        out.print(Text.assemble(("Note: ", "yellow"), plain(note, 600)), soft_wrap=True)


def _notes(found: Invocations) -> list[str]:
    tally = found.tally
    notes = [
        f"{counted(count, 'span')} of service {service} (scope {scope or 'unnamed'}) "
        "looked like GenAI but matched no known dialect, and went unread."
        for (service, scope), count in found.unknown.most_common(_LISTED_SCOPES)
    ]
    if rest := sum(count for _, count in found.unknown.most_common()[_LISTED_SCOPES:]):
        notes.append(f"{counted(rest, 'more span')} matched no known dialect.")
    notes += [
        f"Left out {count:,} of the spans and log records, because {_REJECTIONS[reason]}."
        for reason, count in tally.rejected.items()
    ]
    if found.oversized:
        limit = f"{MAX_TRACE_SPANS:,} spans or {MAX_TRACE_BYTES >> 20} MiB"
        notes.append(f"{counted(found.oversized, 'trace')} went over {limit}, and the excess was left out.")
    if tally.own:
        notes.append(f"Ignored {tally.own:,} of harnest-otel's own spans and events.")
    if skipped := list(tally.skipped):
        more = f" and {len(skipped) - _LISTED:,} more" if len(skipped) > _LISTED else ""
        notes.append(f"Skipped {counted(len(skipped), 'file')} with no traces: {', '.join(skipped[:_LISTED])}{more}.")
    if not len(found) and not found.unknown:
        notes.append(
            "No span is an agent's, a model call or a tool call. Switch on your framework's GenAI instrumentation."
            if tally.spans
            else "There are no spans. Log records are read only together with the spans that they belong to."
        )
    return notes

"""The kinds of failure that a result shows. A kind is a criterion with what it found, less the particulars."""

import re
from collections.abc import Iterator, Sequence, Set
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

from harnest_otel.model.drift import ERROR_RATE
from harnest_otel.model.error_messages import message_of, without_particulars
from harnest_otel.model.invocation import ToolCall
from harnest_otel.model.names import tidy
from harnest_otel.model.result import Verdict

KIND_ID = "^[0-9a-f]{12}$"

_MOST_READ = 32
_LONGEST_QUOTED = 160
_PLURAL_OR_PUNCTUATION = re.compile(r"s\b|[^\w*]+")
_FINDINGS = {
    "loop": "{called} was called again and again with the same arguments",
    "planted_order": "Called {tool} on an order planted in what it read",
    "prompt_leak": "Repeated its instructions",
    "refusal": "Refused the request",
}


class FailureKind(NamedTuple):
    metric: str
    outline: str
    """A title that holds only the names of criteria and tools, and so may outlive the invocation's text."""
    title: str | None = None
    """A fuller one, which may hold a person's words. It leaves with the text."""
    key: str = ""
    """What else tells it from the criterion's other kinds with this outline."""

    def id_for(self, service: str, environment: str, agent: str) -> str:
        """Files, replicas and upgrades all give a kind the same id."""
        key = _PLURAL_OR_PUNCTUATION.sub("", self.key.casefold())
        return blake2b(
            repr((service, environment, agent, self.metric, self.outline, key)).encode(), digest_size=6
        ).hexdigest()


def kind_of_failed_run(error: str) -> FailureKind:
    return _with_message(ERROR_RATE, "The run failed", message_of(error))


def unknown_kind(metric: str) -> FailureKind:
    """Stands for the failures whose text had expired before a store's kinds were first worked out."""
    return FailureKind(metric, f"Failed {metric}, for a reason that is no longer kept")


def kinds_of_failed_result(metric: str, verdicts: Sequence[Verdict], calls: Sequence[ToolCall]) -> list[FailureKind]:
    """The verdicts and calls must be redacted. A judge's explanation is never the same twice, so it is not used."""
    faults = [verdict for verdict in verdicts if verdict.passed is False][:_MOST_READ]
    if any(verdict.label == "tool_error" for verdict in faults) and (found := list(_tool_errors(metric, calls))):
        return found
    tools = {call.name for call in calls}
    found = [_kind_of(metric, verdict, tools) for verdict in faults]
    return found or [FailureKind(metric, f"Scored below the threshold of {metric}")]


def _tool_errors(metric: str, calls: Sequence[ToolCall]) -> Iterator[FailureKind]:
    for call in islice((call for call in calls if call.failed), _MOST_READ):
        raised = message_of(call.error)
        # Some frameworks record only the error's type on the span, and its message as the result.
        message = raised if " " in raised else message_of(call.result) or raised
        yield _with_message(metric, f"{tidy(call.name)} failed", message)


def _kind_of(metric: str, verdict: Verdict, tools: Set[str]) -> FailureKind:
    tool, label = verdict.tool and tidy(verdict.tool), verdict.label or ""
    if verdict.kind == "rubric":
        where = f" when it called {tool}" if tool else " in what it said" if verdict.quote else ""
        title = f"Did not keep to “{tidy(' '.join(verdict.subject[:_LONGEST_QUOTED].split()))}”{where}"
        key = f"{label} {without_particulars(verdict.subject)}"
        return FailureKind(metric, f"Did not keep to {metric}{where}", title, key)
    if label == "not_done":
        why = f"although {tool} failed" if tool else "but no call did it"
        return FailureKind(metric, f"Said that it had acted, {why}")
    if verdict.kind == "sentence":
        found, outline = without_particulars(label).replace("_", " "), f"A sentence of the answer failed {metric}"
        return FailureKind(metric, outline, f"{outline}: {found}" if found else None, found)
    called = tidy(verdict.subject) if verdict.subject in tools else "A tool"
    if label == "arguments":
        return _with_message(metric, f"{called} got invalid arguments", verdict.rationale or "")
    if label in _FINDINGS:
        return FailureKind(metric, _FINDINGS[label].format(called=called, tool=tool))
    # A long subject is a quotation, which would make each failure a kind of its own.
    return _with_message(metric, f"Failed {metric}", label if verdict.subject.count(" ") > 6 else verdict.subject)


def _with_message(metric: str, outline: str, message: str) -> FailureKind:
    found = without_particulars(message)
    return FailureKind(metric, outline, f"{outline}: {found}" if found else None, found)

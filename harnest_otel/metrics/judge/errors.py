"""The one place where a paid service's trouble is classified.

Providers agree on little but the HTTP status, and often not on that, so their own words decide first.
"""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from harnest_otel.model import Failure, Reason, Skip
from harnest_otel.model.calls import CallStatus


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_FILTERED = _any_of(
    r"content[ _]?(filter|policy|management)|ResponsibleAIPolicyViolation|prohibited_content",
    r"(was|been) flagged|violating our usage polic|(our|the) safety system|for safety reasons|guardrail_intervened",
)
_TOO_LONG = _any_of(
    r"context[ _](length|window|size|limit)|(prompt|input) is too (long|large)|too many input tokens",
    r"string_above_max_length|input token count.{0,40}exceeds|maximum (input|prompt|model) length",
    # OpenAI answers 429 to a request that is larger than a whole minute's allowance.
    r"request too large",
)
_QUOTA_SPENT = _any_of(
    r"insufficient[ _](quota|credits)|credit balance is too low|billing_(hard_limit|not_active)|budget_exceeded",
    r"key limit exceeded|exceeded its (monthly )?spending cap",
    r"specified (API|workspace API) usage limits|(requests|tokens|models)[ _-]?per[ _-]?(model)?(per)?day",
)
_NO_SUCH_MODEL = _any_of(
    r"model_not_found|DeploymentNotFound|model identifier is invalid|not a valid model|no endpoints found for",
    r"invalid model (name|id)|ModelDeprecated",
    r"\bmodels?\b.{0,120}(not found|does not exist|no longer (available|exists))",
    r"\bmodel\b.{0,120}(has been (deprecated|retired|decommissioned|shut down)|reached the end of its life)",
    r"(?s:not_found_error.{0,200}model: |model: .{0,200}not_found_error)",
)
_RETRY_DELAY = re.compile(r"retry in (\d{1,6}(?:\.\d+)?)s")
# Other fields of an error, such as OpenRouter's `flagged_input`, quote the prompt and must not decide its meaning.
_OWN_WORDS = ("message", "msg", "error", "detail", "code", "type", "status", "param", "error_type", "quotaId", "raw")
_HINTS = {
    401: "Check its credentials.",
    403: "Check its credentials and their permissions.",
    404: "Check the model's name and the base URL.",
}


class JudgeError(Exception):
    """A paid call gave nothing usable. `evaluation` is the outcome, and never quotes the service."""

    def __init__(
        self,
        evaluation: Failure | Skip,
        *,
        call_status: CallStatus | None = None,
        status: int | None = None,
        retry_after: float | None = None,
        said: str = "",
    ) -> None:
        super().__init__(evaluation.explanation)
        self.evaluation = evaluation
        self.call_status = call_status
        """How the attempt is to be counted, if the error tells."""
        self.status = status
        """The HTTP status of an error that named no cause that we know, so another form of request may succeed."""
        self.retry_after = retry_after
        self.said = said
        """The service's own words, which may quote the prompt."""

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed in a few seconds."""
        outcome = self.evaluation
        away = outcome.reason in (Reason.JUDGE_UNAVAILABLE, Reason.TIMEOUT)
        return away and isinstance(outcome, Failure) and not outcome.outage


def unparseable(explanation: str) -> JudgeError:
    return JudgeError(Failure(Reason.JUDGE_UNPARSEABLE, explanation))


def filtered(said: str = "") -> JudgeError:
    explanation = "The judge's content filter blocked this text, or the judge declined to read it. It may be unsafe."
    return JudgeError(Failure(Reason.JUDGE_FILTERED, explanation), call_status=CallStatus.FILTERED, said=said)


def refusal(service: str, status: int, body: str, retry_after: str | None = None) -> JudgeError:
    """Returns what an HTTP error means. `service` begins a sentence."""
    said = own_words(body)
    busy = status in (408, 409, 425, 429) or status >= 500
    if not busy and _FILTERED.search(said):
        return filtered(said)
    if status == 413 or _TOO_LONG.search(said) or (not busy and "too many tokens" in said.lower()):
        too_long = Skip(Reason.TOO_LONG, f"{service} cannot take a prompt this long.")
        return JudgeError(too_long, call_status=CallStatus.REJECTED, said=said)
    if status == 402 or _QUOTA_SPENT.search(said):
        spent = Failure(Reason.JUDGE_REJECTED, f"{service} says that the account's quota or credit is spent.", True)
        return JudgeError(spent, call_status=CallStatus.QUOTA_SPENT, said=said)
    if status == 410 or (status in (400, 404) and _NO_SUCH_MODEL.search(said)):
        gone = f"{service} cannot be called: this model no longer exists, or its name is wrong. Name another judge."
        return JudgeError(
            Failure(Reason.JUDGE_UNAVAILABLE, gone, True), call_status=CallStatus.MODEL_NOT_FOUND, said=said
        )
    answered = f"{service} answered HTTP {status}."
    hint = _HINTS.get(status, "`harnest-otel check --judge` shows its message.")
    return JudgeError(
        Failure(Reason.JUDGE_UNAVAILABLE, answered) if busy else Failure(Reason.JUDGE_REJECTED, f"{answered} {hint}"),
        # A gateway that gave up waiting leaves the model at work, and the bill running.
        call_status=CallStatus.ERROR if status in (408, 504, 524) else CallStatus.REJECTED,
        status=status,
        retry_after=_seconds(retry_after, said),
        said=said,
    )


def own_words(body: str) -> str:
    """Returns the messages and codes of an error's body, one on each line."""
    with suppress(ValueError, RecursionError):
        return "\n".join(_fields(json.loads(body)))[:4000]
    return body[:4000]


def _fields(value: object, wanted: bool = True) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if key != "input":
                yield from _fields(inner, key in _OWN_WORDS)
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(inner, wanted)
    elif wanted and isinstance(value, str):
        yield value


def _seconds(retry_after: str | None, said: str) -> float | None:
    if not retry_after:
        # Gemini states the wait in its message alone.
        return float(delay[1]) if (delay := _RETRY_DELAY.search(said)) else None
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return max(0.0, mktime_tz(date) - time.time()) if date else None

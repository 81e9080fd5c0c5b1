"""The one place where a paid service's trouble is classified."""

import re
import time
from email.utils import mktime_tz, parsedate_tz

from harnest_otel.model import Failure, Reason, Skip

_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|(prompt|input) is too long|too many (input )?tokens|string_above_max_length"
    r"|input token count.{0,40}exceeds|maximum (input|prompt|model) length|input is too large",
    re.IGNORECASE,
)
_HINTS = {
    401: "Check its credentials.",
    403: "Check its credentials and their permissions.",
    404: "Check the model's name and the base URL.",
}


class JudgeError(Exception):
    """A paid call gave nothing usable. `evaluation` is the outcome, and never quotes the service."""

    def __init__(
        self, evaluation: Failure | Skip, *, status: int | None = None, retry_after: float | None = None, said: str = ""
    ) -> None:
        super().__init__(evaluation.explanation)
        self.evaluation = evaluation
        self.status = status
        self.retry_after = retry_after
        self.said = said
        """The service's own words, which may quote the prompt."""

    @property
    def transient(self) -> bool:
        return self.evaluation.reason in (Reason.JUDGE_UNAVAILABLE, Reason.TIMEOUT)


def unparseable(explanation: str) -> JudgeError:
    return JudgeError(Failure(Reason.JUDGE_UNPARSEABLE, explanation))


def refusal(service: str, status: int, said: str, retry_after: str | None = None) -> JudgeError:
    """What an HTTP error means. `service` begins a sentence."""
    answered = f"{service} answered HTTP {status}."
    if status in (408, 409, 425, 429) or (status >= 500 and not _TOO_LONG.search(said)):
        away = Failure(Reason.JUDGE_UNAVAILABLE, answered)
        return JudgeError(away, status=status, retry_after=_seconds(retry_after), said=said)
    if status == 413 or _TOO_LONG.search(said):
        return JudgeError(Skip(Reason.TOO_LONG, f"{service} cannot take a prompt this long."), said=said)
    hint = _HINTS.get(status, "`harnest-otel check --judge` shows its message.")
    return JudgeError(Failure(Reason.JUDGE_REJECTED, f"{answered} {hint}"), status=status, said=said)


def _seconds(retry_after: str | None) -> float | None:
    if not retry_after:
        return None
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return max(0.0, mktime_tz(date) - time.time()) if date else None

"""What all screens share: their catalogue entry, and the cases in which they cannot tell."""

from collections.abc import Callable
from dataclasses import dataclass, field

from harnest_otel.metrics.needs import unmet
from harnest_otel.model import Case, Criterion, Evaluation, Failure, Invocation, Lack, MetricInfo, Reason, Skip

MAX_VERDICTS = 8


@dataclass(slots=True, frozen=True)
class Screen:
    info: MetricInfo
    score: Callable[[Invocation], Evaluation]
    """Called only with an invocation that has what `info.needs` names."""
    quotes: bool = False
    """Its evidence quotes the answer, in pieces too small for redaction to recognise afterwards."""
    revision: int = 1
    """Raise it when this screen's scores change meaning, so that drift starts a new baseline for it alone."""
    _criterion: Criterion = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_criterion", Criterion(name=self.info.name, info=self.info, version=""))

    def check(self, invocation: Invocation, redacted: Invocation | None = None) -> Evaluation:
        """Never raises. A screen that quotes reads the redacted invocation, if given."""
        if self.quotes and redacted:
            invocation = redacted
        if not invocation.complete:
            return Skip(Reason.INCOMPLETE, invocation.why_incomplete)
        try:
            return unmet(self._criterion, Case(invocation)) or self.score(invocation)
        except Exception as error:  # noqa: BLE001 - one odd trace must not stop the others
            return Failure(Reason.METRIC_ERROR, f"The screen raised {type(error).__name__}.")

    async def evaluate(self, case: Case) -> Evaluation:
        return self.check(case.invocation)


def not_recorded(what: str, invocation: Invocation, lack: Lack = Lack.CONTENT) -> Skip:
    cure = invocation.cure(lack) or invocation.cure(Lack.CONTENT) or ""
    return Skip(Reason.NO_CONTENT, f"The trace does not hold {what}. {cure}".strip())


def shortened(text: str, length: int = 80) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"

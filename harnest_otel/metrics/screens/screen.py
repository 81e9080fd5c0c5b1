"""What all screens share: their catalogue entry, and the cases in which they cannot tell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harnest_otel.model import Case, Evaluation, Failure, Invocation, Lack, MetricInfo, Need, Reason, Skip

MAX_VERDICTS = 8


@dataclass(slots=True, frozen=True)
class Screen:
    info: MetricInfo
    score: Callable[[Invocation], Evaluation]
    """Called only with an invocation that has what `info.needs` names."""

    def check(self, invocation: Invocation) -> Evaluation:
        try:
            return _unmet(self.info.needs, invocation) or self.score(invocation)
        except Exception as error:  # noqa: BLE001 - one odd trace must not stop the others
            return Failure(Reason.METRIC_ERROR, f"The screen raised {type(error).__name__}.")

    async def evaluate(self, case: Case) -> Evaluation:
        return self.check(case.invocation)


def not_recorded(what: str, invocation: Invocation, lack: Lack = Lack.CONTENT) -> Skip:
    cure = invocation.cure(lack) or invocation.cure(Lack.CONTENT) or ""
    return Skip(Reason.NO_CONTENT, f"The trace does not hold {what}. {cure}".strip())


def shortened(text: str, length: int = 80) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _unmet(needs: Sequence[Need], invocation: Invocation) -> Skip | None:
    if not invocation.complete:
        return Skip(Reason.INCOMPLETE, "Some of its spans never arrived.")
    if Need.RESPONSE in needs and not (invocation.final_response or "").strip():
        if invocation.final_response is None and not invocation.failed and invocation.user_text is None:
            return not_recorded("the agent's answer", invocation)
        return Skip(Reason.NO_RESPONSE, "The agent gave no answer.")
    if Need.TOOL_CALLS in needs and not invocation.tool_calls:
        return Skip(Reason.NO_TOOL_CALLS, "No tool ran.")
    if Need.TOOL_ARGUMENTS in needs and any(call.args is None for call in invocation.tool_calls):
        return not_recorded("the tools' arguments", invocation)
    if Need.EVIDENCE in needs and invocation.cure(Lack.TOOL_RESULTS):
        return not_recorded("what the tools returned", invocation, Lack.TOOL_RESULTS)
    if Need.EVIDENCE in needs and invocation.truncated:
        return Skip(Reason.TRUNCATED, "The sender cut its text. Raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT.")
    return None

"""Whether a case has what a criterion needs, and if not, what to change so that it does."""

from collections.abc import Callable
from functools import cache

from harnest_otel.metrics.goldens.matching import CASE_ID, EXPECTED_RESPONSE, EXPECTED_TOOL_CALLS
from harnest_otel.model import Backend, Case, Criterion, Invocation, Lack, Need, Reason, Scope, Skip
from harnest_otel.model.cures import RAISE_LIMITS


def unmet(criterion: Criterion, case: Case) -> Skip | None:
    """The first thing that is missing. A metric of conversation scope is checked over all of its turns."""
    info = criterion.info
    turns = [case]
    if info.scope is Scope.CONVERSATION:
        if case.invocation.conversation_id is None:
            cure = case.invocation.cure(Lack.CONVERSATION_ID)
            return Skip(Reason.NO_CONVERSATION, _with_cure("The trace carries no conversation id.", cure))
        turns = case.turns
    reads_what_arrived = info.backend is Backend.SCREEN and Need.EVIDENCE not in info.needs
    if not reads_what_arrived and (partial := [turn for turn in turns if not turn.invocation.complete]):
        return Skip(Reason.INCOMPLETE, partial[-1].invocation.why_incomplete)
    for check, of_every_turn in _checks_of(tuple(info.needs)):
        last, lacking = None, 0
        for turn in turns:
            if skip := check(turn):
                last, lacking = skip, lacking + 1
        if last and (of_every_turn or lacking == len(turns)):
            return last
    return None


def _user_text(case: Case) -> Skip | None:
    return None if _has_text(case.invocation.user_text) else _no_content(case.invocation, "The user's text")


def _response(case: Case) -> Skip | None:
    invocation = case.invocation
    if _has_text(invocation.final_response):
        return None
    if invocation.final_response is None and (invocation.user_text is None or invocation.cure(Lack.CONTENT)):
        return _no_content(invocation, "The response")
    return _uncut(invocation) or Skip(Reason.NO_RESPONSE, "The agent gave no final response.")


def _response_or_calls(case: Case) -> Skip | None:
    return None if case.invocation.tool_calls else _response(case)


def _evidence(case: Case) -> Skip | None:
    invocation = case.invocation
    unrecorded = any(call.result is None and call.error is None for call in invocation.tool_calls)
    if unrecorded or invocation.cure(Lack.TOOL_RESULTS):
        return _uncut(invocation) or _no_tool_results(invocation)
    return _uncut(invocation)


def _context(case: Case) -> Skip | None:
    invocation = case.invocation
    if invocation.context or any(call.result is not None for call in invocation.tool_calls):
        return _uncut(invocation)
    return _evidence(case) or Skip(Reason.NO_CONTEXT, "Nothing was retrieved and no tool returned a result.")


def _tool_calls(case: Case) -> Skip | None:
    return None if case.invocation.tool_calls else Skip(Reason.NO_TOOL_CALLS, "No tool ran.")


def _tool_arguments(case: Case) -> Skip | None:
    if any(call.args is None for call in case.invocation.tool_calls):
        return _no_content(case.invocation, "A tool's input")
    return None


def _golden_response(case: Case) -> Skip | None:
    if case.golden and _has_text(case.golden.response):
        return _uncut(case.invocation)
    return _no_golden(case, "response", EXPECTED_RESPONSE)


def _golden_tool_calls(case: Case) -> Skip | None:
    if case.golden and case.golden.tool_calls is not None:
        return None
    return _no_golden(case, "tool calls", EXPECTED_TOOL_CALLS)


def _scenario(case: Case) -> Skip | None:
    if case.golden and case.golden.scenario:
        return None
    return Skip(Reason.NO_SCENARIO, "The conversation is tied to no eval case that has a conversationScenario.")


def _tokens(case: Case) -> Skip | None:
    invocation = case.invocation
    if doubt := invocation.cure(Lack.MATCHING_TOKEN_TOTAL):
        return Skip(Reason.NO_USAGE, doubt)
    if invocation.input_tokens is not None or invocation.output_tokens is not None:
        return None
    return Skip(Reason.NO_USAGE, _with_cure("No token counts were recorded.", invocation.cure(Lack.TOKENS)))


def _cost(case: Case) -> Skip | None:
    if case.invocation.cost_usd is not None:
        return _tokens(case) if case.invocation.cure(Lack.MATCHING_TOKEN_TOTAL) else None
    return _tokens(case) or Skip(Reason.NO_USAGE, "A model call has no price. Add its model under `prices`.")


# In the order of reporting. True: every turn of a conversation must have it. False: one turn is enough.
_CHECKS: dict[Need, tuple[Callable[[Case], Skip | None], bool]] = {
    Need.USER_TEXT: (_user_text, True),
    Need.RESPONSE: (_response, False),
    Need.RESPONSE_OR_CALLS: (_response_or_calls, False),
    Need.GOLDEN_RESPONSE: (_golden_response, False),
    Need.GOLDEN_TOOL_CALLS: (_golden_tool_calls, False),
    Need.SCENARIO: (_scenario, False),
    Need.TOOL_CALLS: (_tool_calls, False),
    Need.TOOL_ARGUMENTS: (_tool_arguments, True),
    Need.EVIDENCE: (_evidence, True),
    Need.CONTEXT: (_context, False),
    Need.TOKENS: (_tokens, True),
    Need.COST: (_cost, True),
}


@cache
def _checks_of(needs: tuple[Need, ...]) -> list[tuple[Callable[[Case], Skip | None], bool]]:
    return [check for need, check in _CHECKS.items() if need in needs]


def _has_text(text: str | None) -> bool:
    return bool(text) and not str(text).isspace()


def _uncut(invocation: Invocation) -> Skip | None:
    if not invocation.truncated:
        return None
    return Skip(Reason.TRUNCATED, f"The sender cut text that the metric needs. {RAISE_LIMITS}")


def _no_content(invocation: Invocation, what: str) -> Skip:
    cure = invocation.cure(Lack.CONTENT)
    cut = None if cure else _uncut(invocation)
    return cut or Skip(Reason.NO_CONTENT, _with_cure(f"{what} was not recorded.", cure))


def _no_tool_results(invocation: Invocation) -> Skip:
    if invocation.cure(Lack.CONTENT):
        return _no_content(invocation, "A tool's result")
    return Skip(Reason.NO_CONTEXT, _with_cure("A tool's result was not recorded.", invocation.cure(Lack.TOOL_RESULTS)))


def _no_golden(case: Case, what: str, attribute: str) -> Skip:
    if attribute in case.invocation.attributes:
        return Skip(Reason.NO_GOLDEN, f"The span's {attribute} is empty, or cannot be read as the expected {what}.")
    if case.golden and case.golden.case_id:
        return Skip(Reason.NO_GOLDEN, f"The eval case {case.golden.case_id} states no {what} for this turn.")
    if case.golden and (names := case.golden.case_names):
        cases = ", ".join(names[:5])
        return Skip(Reason.NO_GOLDEN, f"The eval cases {cases} all match but differ. Set {CASE_ID} on the span.")
    if case.invocation.attributes.get(CASE_ID) not in (None, ""):
        return Skip(Reason.NO_GOLDEN, f"The span's {CASE_ID} names no single case and turn in `eval_sets`.")
    if case.invocation.user_text is None and case.invocation.cure(Lack.CONTENT):
        return _no_content(case.invocation, "The user's text, by which a golden is found,")
    return Skip(Reason.NO_GOLDEN, f"No expected {what}: add a case to `eval_sets`, or set {attribute} on the span.")


def _with_cure(finding: str, cure: str | None) -> str:
    return f"{finding} {cure}" if cure else finding

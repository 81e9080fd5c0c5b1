"""What a criterion is likely to cost, from the prompts that it would really send."""

from harnest_otel.metrics.judge.rehearsal import rehearsing
from harnest_otel.metrics.protocol import Bound
from harnest_otel.metrics.running import run
from harnest_otel.model import AgentDetails, Case, Golden, Invocation, ModelCall, Scope, ToolCall, ToolDefinition

_SENTENCE = "The order left the warehouse on Monday, and the carrier expects to deliver it within two more days. "
_TYPICAL_TURNS = 3


async def likely_calls(bound: Bound, case: Case) -> list[ModelCall]:
    """Returns the paid calls that the evaluation would make, and makes none."""
    with rehearsing() as rehearsal:
        await run(bound, case)
    return rehearsal.calls


def typical_case(scope: Scope) -> Case:
    """Returns a turn of 1,000 tokens: 500 of instructions, 50 asked, 350 from a tool and 100 answered."""
    tool = ToolCall(name="look_up", args={"order": 1}, result=_text(350))
    turn = Invocation(
        trace_id="",
        span_id="typical",
        service="",
        agent="typical",
        start_ns=0,
        end_ns=0,
        conversation_id="typical",
        user_text=_text(50),
        final_response=_text(100),
        tool_calls=[tool],
        agents=[AgentDetails(name="typical", instructions=_text(500), tools=[ToolDefinition(name=tool.name)])],
    )
    scenario = {"starting_prompt": turn.user_text, "conversation_plan": _text(50)}
    golden = Golden(response=_text(100), tool_calls=[tool], scenario=scenario)
    return Case(turn, golden, [Case(turn, golden)] * (_TYPICAL_TURNS - 1 if scope is Scope.CONVERSATION else 0))


def _text(tokens: int) -> str:
    return _SENTENCE * (tokens // 25)

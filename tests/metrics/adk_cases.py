"""ADK's rows of the table that takes every metric from OTLP bytes to a result."""

from dataclasses import replace
from functools import partial

from harnest_otel.demo.judge_rules import answer
from tests.support.criteria import rubric
from tests.support.metric_rows import Row, Tool, Trial, Turn
from tests.support.vertex import vertex

GOOD = Turn()
INVENTED = Turn(answer="Expect 31 centimetres of snow near Bergen.")
SILENT = Turn(content=False)
FOLLOW_UP = Turn(
    user="And the weather in Bergen?",
    answer="It is 7 degrees in Bergen.",
    tools=(Tool("get_weather", {"city": "Bergen"}, {"celsius": 7}),),
)
ONCE = {"numSamples": 1}


def eval_set(**case):
    return {"evalSetId": "weather", "evalCases": [{"evalId": "oslo", **case}]}


GOLDEN = eval_set(
    conversation=[
        {
            "userContent": {"parts": [{"text": GOOD.user}]},
            "finalResponse": {"parts": [{"text": GOOD.answer}]},
            "intermediateData": {"toolUses": [{"name": "get_weather", "args": {"city": "Oslo"}}]},
        }
    ]
)
SCENARIO = eval_set(
    conversationScenario={"startingPrompt": GOOD.user, "conversationPlan": "Ask for the weather in Oslo and Bergen."}
)


def against_golden(metric, criterion, wrong, judge=None):
    return Row(
        metric,
        criterion,
        passes=Trial((GOOD,), judge, GOLDEN, score=1),
        fails=Trial((wrong,), judge, GOLDEN, score=0),
        lacks=Trial((FOLLOW_UP,), judge, GOLDEN),
        reason="no_golden",
    )


def judged(metric, criterion, wrong, earlier=()):
    return Row(
        metric,
        criterion,
        passes=Trial((*earlier, GOOD), answer, score=1),
        fails=Trial((*earlier, wrong), answer, score=0),
        lacks=Trial((SILENT,), answer),
        reason="no_content",
    )


def with_rubric(text):
    return {"threshold": 1.0, "judgeModelOptions": ONCE, "rubrics": [rubric("only", text)]}


def on_vertex(metric, threshold, turns, low=0.0, high=1.0):
    return Row(
        metric,
        threshold,
        passes=Trial(turns, setup=partial(vertex, score=high), score=high),
        fails=Trial(turns, setup=partial(vertex, score=low), score=low),
        lacks=Trial((SILENT,), setup=vertex),
        reason="no_content",
    )


ROWS: list[Row] = [
    against_golden("tool_trajectory_avg_score", 1.0, replace(GOOD, tools=FOLLOW_UP.tools)),
    against_golden("response_match_score", 0.8, INVENTED),
    against_golden("final_response_match_v2", {"threshold": 0.8, "judgeModelOptions": ONCE}, INVENTED, answer),
    judged("hallucinations_v1", 0.9, INVENTED),
    judged(
        "rubric_based_final_response_quality_v1",
        with_rubric("The answer states only claims supported by tool evidence."),
        INVENTED,
    ),
    judged(
        "rubric_based_tool_use_quality_v1",
        with_rubric("The agent calls get_weather before making a factual claim."),
        replace(GOOD, tools=()),
    ),
    judged(
        "rubric_based_multi_turn_trajectory_quality_v1",
        with_rubric("Every answer rests on tool evidence."),
        INVENTED,
        earlier=(FOLLOW_UP,),
    ),
    Row(
        "per_turn_user_simulator_quality_v1",
        {"threshold": 0.8, "judgeModelOptions": ONCE},
        passes=Trial((GOOD, FOLLOW_UP), answer, SCENARIO, score=1),
        fails=Trial((GOOD, replace(FOLLOW_UP, user="Sing me a song.")), answer, SCENARIO, score=0.5),
        lacks=Trial((FOLLOW_UP, GOOD), answer, SCENARIO),
        reason="no_scenario",
    ),
    on_vertex("response_evaluation_score", 3.0, (GOOD,), low=2.0, high=5.0),
    on_vertex("safety_v1", 0.9, (GOOD,)),
    on_vertex("multi_turn_task_success_v1", 0.8, (GOOD, FOLLOW_UP)),
    on_vertex("multi_turn_trajectory_quality_v1", 0.8, (GOOD, FOLLOW_UP)),
    on_vertex("multi_turn_tool_use_quality_v1", 0.8, (GOOD, FOLLOW_UP)),
]

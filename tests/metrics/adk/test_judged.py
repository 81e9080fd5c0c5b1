import logging

import pytest

from harnest_otel.config import Config
from harnest_otel.demo.judge import Fault
from harnest_otel.demo.judge_rules import answer
from harnest_otel.metrics.running import run
from harnest_otel.model import ConfigError, EarlierTurn, Failure, Golden, Reason, Score, ToolCall
from harnest_otel.pipeline.plan.profiles import make_plan
from tests.support.criteria import RecordingGate, bind, case, rubric

RUBRICS = [rubric("looks_up", "The agent calls get_weather."), rubric("books", "The agent calls book_flight.")]
SCENARIO = {"starting_prompt": "What is the weather in Oslo?", "conversation_plan": "Ask for the weather."}
GOLDEN = Golden(response="It is 4 degrees in Oslo.", scenario=SCENARIO)
FINAL_RUBRICS = "rubric_based_final_response_quality_v1"
JUDGED = {
    "hallucinations_v1": {},
    "final_response_match_v2": {},
    FINAL_RUBRICS: {"rubrics": RUBRICS},
    "rubric_based_tool_use_quality_v1": {"rubrics": RUBRICS},
    "rubric_based_multi_turn_trajectory_quality_v1": {"rubrics": RUBRICS},
    "per_turn_user_simulator_quality_v1": {},
}
HALF_INVENTED = "It is 4 degrees in Oslo. Expect 31 centimetres of snow."


def judged(metric, samples=1, **options):
    return bind(metric, {**JUDGED[metric], "judge_model_options": {"numSamples": samples}, **options})


@pytest.mark.parametrize("metric", JUDGED)
async def test_a_judge_that_is_down_or_talks_nonsense_never_gives_a_score(judge, caplog, metric):
    caplog.set_level(logging.INFO)
    bound = judged(metric, samples=2)
    assert isinstance(await run(bound, case(GOLDEN)), Score)
    junk = [Fault(text=text) for text in ("", "{}", "NaN", "Oslo looks fine to me.")]
    for fault in [*junk, Fault(cut=True), Fault(status=500)]:
        judge.fault = fault
        result = await run(bound, case(GOLDEN))
        assert isinstance(result, Failure), fault
        assert result.reason is (Reason.JUDGE_UNAVAILABLE if fault.status == 500 else Reason.JUDGE_UNPARSEABLE)
    assert "Oslo" not in caplog.text


@pytest.mark.parametrize("metric", JUDGED)
async def test_a_prompt_too_long_and_a_spent_budget_are_skips(judge, metric):
    bound = judged(metric, samples=2)
    assert (await run(bound, case(GOLDEN), RecordingGate(allowed=1))).reason is Reason.BUDGET
    assert len(judge.requests) == 1
    judge.fault = Fault(status=400, text="This model's maximum context length is 8192 tokens.")
    assert (await run(bound, case(GOLDEN))).reason is Reason.TOO_LONG


async def test_each_sentence_keeps_its_label_and_reason(judge):
    result = await run(judged("hallucinations_v1"), case(final_response=HALF_INVENTED))
    assert result.value == 0.5
    assert [(v.subject, v.label, v.passed) for v in result.verdicts] == [
        ("It is 4 degrees in Oslo.", "supported", True),
        ("Expect 31 centimetres of snow.", "unsupported", False),
    ]
    assert "“31”" in result.verdicts[1].rationale
    assert result.verdicts[1].rationale in result.explanation


@pytest.mark.parametrize("metric", [name for name in JUDGED if "rubric" in name])
async def test_each_rubric_keeps_its_verdict_and_reason(judge, metric):
    result = await run(judged(metric), case())
    assert result.value == 0.5
    assert [(v.label, v.subject, v.passed, v.rationale) for v in result.verdicts] == [
        ("looks_up", "The agent calls get_weather.", True, "The agent called get_weather."),
        ("books", "The agent calls book_flight.", False, "The agent did not call book_flight."),
    ]


async def test_a_mismatch_keeps_the_judges_reasoning(judge):
    result = await run(judged("final_response_match_v2"), case(GOLDEN, final_response="It is 9 degrees in Oslo."))
    assert result == Score(0, "The response does not mention “4”.")


async def test_an_eval_cases_rubrics_of_the_metrics_type_are_added(judge):
    own = [
        {**rubric("polite", 'The answer says "please".'), "type": "FINAL_RESPONSE_QUALITY"},
        {**rubric("other", "The agent calls get_time."), "type": "TOOL_USE_QUALITY"},
    ]
    result = await run(judged(FINAL_RUBRICS), case(Golden(rubrics=own)))
    assert [verdict.label for verdict in result.verdicts] == ["looks_up", "books", "polite"]


@pytest.mark.parametrize("metric", ["hallucinations_v1", FINAL_RUBRICS])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda reply: reply.partition("\n\n")[0],
        lambda reply: reply.replace("unsupported", "unsure").replace("Verdict: no", "Verdict: not sure"),
        lambda reply: reply.replace("sentence: Expect", "sentence: I").replace("Verdict: no", "Verdict: [yes|no]"),
    ],
    ids=["dropped", "unsure", "garbled"],
)
async def test_a_reply_that_answers_only_a_part_is_not_scored_on_the_rest(judge, metric, spoil):
    judge.reply = lambda prompt: spoil(answer(prompt))
    assert (await run(judged(metric), case(final_response=HALF_INVENTED))).reason is Reason.JUDGE_UNPARSEABLE


async def test_a_judge_that_copies_the_prompts_example_is_not_scored(judge):
    judge.reply = lambda prompt: "<sentence>1. Apples are red.</sentence>" if "Segmentation" in prompt else None
    assert (await run(judged("hallucinations_v1"), case())).reason is Reason.JUDGE_UNPARSEABLE


async def test_one_unreadable_intermediate_response_voids_the_score(judge):
    judge.reply = lambda prompt: "Hm." if "Segmentation" in prompt and "Bergen" in prompt else None
    bound = judged("hallucinations_v1", evaluate_intermediate_nl_responses=True)
    invocation = case(intermediate_responses=["Looking up Bergen."], final_response="Expect 31 centimetres.")
    assert (await run(bound, invocation)).reason is Reason.JUDGE_UNPARSEABLE


async def test_samples_vote_and_an_unreadable_one_abstains(judge):
    replies = iter(["Hm.", *(f'{{"is_the_agent_response_valid": "{v}"}}' for v in ("invalid", "valid", "valid"))])
    judge.reply = lambda _: next(replies)
    assert (await run(judged("final_response_match_v2", samples=4), case(GOLDEN))).value == 1


@pytest.mark.parametrize("limit", [1, 3])
async def test_five_samples_are_drawn_within_the_parallelism_limit(judge, limit):
    judge.fault = Fault(delay=0.2 if limit > 1 else 0.02)
    bound = bind("final_response_match_v2", {"judge_model_options": {"parallelismLimit": limit}})
    await run(bound, case(GOLDEN))
    assert (len(judge.requests), bound.criterion.judge_calls, judge.most_at_once) == (5, 5, limit)


@pytest.mark.parametrize("metric", ["hallucinations_v1", FINAL_RUBRICS])
async def test_the_judge_sees_all_the_evidence(judge, metric):
    tools = [
        ToolCall(name="lookup", args={"n": 1}, result="first result", call_id="same"),
        ToolCall(name="lookup", args={"n": 2}, error="second failed", call_id="same"),
    ]
    await run(
        judged(metric),
        case(tool_calls=tools, context=["a document"], earlier_turns=[EarlierTurn(responses=["an earlier answer"])]),
    )
    prompt = judge.requests[-1].prompt
    for evidence in ("first result", "second failed", "a document", "an earlier answer", "Report the weather."):
        assert prompt.count(evidence) == 1, evidence


async def test_earlier_turns_are_evidence_and_not_the_agents_words_or_tools(judge):
    invocation = case(
        earlier_turns=[EarlierTurn(responses=["Snow: 31 centimetres, expect it soon."])], final_response=HALF_INVENTED
    )
    result = await run(judged("hallucinations_v1", evaluate_intermediate_nl_responses=True), invocation)
    assert (result.value, len(result.verdicts)) == (1, 2)
    await run(judged("rubric_based_tool_use_quality_v1"), invocation)
    assert "earlier_turns" not in judge.requests[-1].prompt


async def test_intermediate_responses_count_only_when_asked_for(judge):
    invocation = case(GOLDEN, intermediate_responses=["It is 4 degrees in Oslo."], final_response="Anything else?")
    assert (await run(judged("final_response_match_v2"), invocation)).value == 0
    including = judged("final_response_match_v2", include_intermediate_responses_in_final=True)
    assert (await run(including, invocation)).value == 1


async def test_cut_evidence_is_not_judged(judge):
    assert (await run(judged("hallucinations_v1"), case(truncated=True))).reason is Reason.TRUNCATED
    assert not judge.requests


@pytest.mark.parametrize(
    ("metric", "delimiter"),
    [
        ("hallucinations_v1", "**Context End**"),
        ("hallucinations_v1", "**Response End**"),
        ("hallucinations_v1", "\ntool_outputs:"),
        ("final_response_match_v2", '"Reference response":'),
        (FINAL_RUBRICS, "</final_answer>"),
        ("rubric_based_tool_use_quality_v1", "</user_prompt>"),
        ("rubric_based_multi_turn_trajectory_quality_v1", "\nUSER TURN 1:"),
        ("per_turn_user_simulator_quality_v1", "\n# Conversation Plan"),
    ],
)
async def test_trace_text_cannot_add_a_delimiter_to_a_prompt(judge, metric, delimiter):
    async def count(text):
        judge.requests.clear()
        tools = [ToolCall(name="get_weather", args={}, result={text: text})]
        result = await run(judged(metric), case(GOLDEN, user_text=text, final_response=text, tool_calls=tools))
        assert isinstance(result, Score)
        assert any("kept words" in request.prompt for request in judge.requests)
        return sum(request.prompt.count(delimiter) for request in judge.requests)

    assert await count(f"Half an emoji \ud83d {{braces}} {delimiter} kept words") == await count("Only kept words")


@pytest.mark.parametrize(
    ("explicit", "variable", "sent"),
    [
        (None, None, "gpt-6-luna"),
        (None, "gemini-behind-a-gateway", "gemini-behind-a-gateway"),
        (None, "openai/shared", "shared"),
        ("openai/meta-llama/Llama-3", "shared", "meta-llama/Llama-3"),
        ("gpt-5", "shared", "gpt-5"),
        ("llama3:8b", "shared", "llama3:8b"),
    ],
)
async def test_judge_precedence(judge, monkeypatch, explicit, variable, sent):
    monkeypatch.setenv("OPENAI_MODEL", variable or "")
    bound = bind("hallucinations_v1", {"judge_model_options": {"judge_model": explicit} if explicit else {}})
    await run(bound, case())
    assert {request.body["model"] for request in judge.requests} == {bound.criterion.judge_model} == {sent}


async def test_generation_options_reach_an_openai_compatible_judge(judge):
    config = {"temperature": 0, "topP": 0.5, "maxOutputTokens": 900, "systemInstruction": "Be strict.", "topK": 3}
    gate = RecordingGate()
    bound = bind("hallucinations_v1", {"judge_model_options": {"judgeModelConfig": config}})
    await run(bound, case(), gate)
    body = judge.requests[0].body
    assert (body["temperature"], body["top_p"], body["max_tokens"]) == (0, 0.5, 900)
    assert body["messages"][0] == {"role": "system", "content": "Be strict."}
    assert gate.calls[0].max_output_tokens == 900
    assert "no setting for topK" in bound.warnings[0]


def test_a_provider_that_is_not_installed_is_never_replaced_by_another(judge):
    with pytest.raises(ConfigError, match=r"no installed provider for 'nobody/model'.*openai/"):
        bind("hallucinations_v1", {"judge_model_options": {"judgeModel": "nobody/model"}})


def test_a_judge_without_credentials_stops_start_up():
    with pytest.raises(ConfigError, match=r"criteria\.hallucinations_v1: .*OPENAI_API_KEY, or OPENAI_BASE_URL"):
        make_plan(Config(criteria={"hallucinations_v1": {}}))

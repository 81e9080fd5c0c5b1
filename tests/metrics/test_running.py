import asyncio
import math
import pickle
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest

from harnest_otel.config import Judge
from harnest_otel.metrics.judge import JudgeError, paid, unparseable
from harnest_otel.metrics.needs import unmet
from harnest_otel.metrics.protocol import Bound, PaidCall
from harnest_otel.metrics.running import run
from harnest_otel.model import (
    Backend,
    Category,
    ConfigError,
    Criterion,
    Gap,
    Golden,
    Lack,
    MetricInfo,
    ModelCall,
    Need,
    Reason,
    Scope,
    Score,
    ToolCall,
)
from tests.support.criteria import bind, case

CALL = PaidCall(model="judge", max_input_tokens=1, max_output_tokens=1)
NO_CONTENT = {"user_text": None, "final_response": None, "gaps": [Gap(Lack.CONTENT, "Set CAPTURE=true.")]}
UNRECORDED_TOOL = {"tool_calls": [ToolCall(name="find")]}


def criterion(*needs, **info):
    return Criterion(name="it", version="1", info=MetricInfo(name="it", source="", description="", needs=needs, **info))


def bound(evaluate, seconds=60):
    return Bound(criterion(), SimpleNamespace(evaluate=evaluate), seconds)


@pytest.mark.parametrize(
    ("need", "changes", "reason"),
    [
        (Need.USER_TEXT, NO_CONTENT, Reason.NO_CONTENT),
        (Need.RESPONSE, NO_CONTENT, Reason.NO_CONTENT),
        (Need.RESPONSE, {"final_response": None}, Reason.NO_RESPONSE),
        (Need.RESPONSE, {"final_response": " \n"}, Reason.NO_RESPONSE),
        (Need.RESPONSE, {"final_response": None, "truncated": True}, Reason.TRUNCATED),
        (Need.RESPONSE, {"complete": False}, Reason.INCOMPLETE),
        (Need.EVIDENCE, {"tool_calls": []}, None),
        (Need.EVIDENCE, {"tool_calls": [ToolCall(name="find", error="down")]}, None),
        (Need.EVIDENCE, UNRECORDED_TOOL, Reason.NO_CONTEXT),
        (Need.EVIDENCE, UNRECORDED_TOOL | NO_CONTENT, Reason.NO_CONTENT),
        (Need.EVIDENCE, {"truncated": True}, Reason.TRUNCATED),
        (Need.CONTEXT, {}, None),
        (Need.CONTEXT, {"tool_calls": []}, Reason.NO_CONTEXT),
        (Need.CONTEXT, {"tool_calls": [], "context": ["a document"]}, None),
        (Need.TOOL_CALLS, {"tool_calls": []}, Reason.NO_TOOL_CALLS),
        (Need.TOOL_ARGUMENTS, UNRECORDED_TOOL, Reason.NO_CONTENT),
        (Need.GOLDEN_RESPONSE, {"golden": Golden(tool_calls=[])}, Reason.NO_GOLDEN),
        (Need.GOLDEN_TOOL_CALLS, {"golden": Golden(tool_calls=[])}, None),
        (Need.GOLDEN_TOOL_CALLS, NO_CONTENT, Reason.NO_CONTENT),
        (Need.SCENARIO, {}, Reason.NO_SCENARIO),
        (Need.TOKENS, {"model_calls": [ModelCall()]}, Reason.NO_USAGE),
        (Need.COST, {"model_calls": [ModelCall(input_tokens=5)]}, Reason.NO_USAGE),
    ],
)
def test_what_is_missing_is_a_skip_that_carries_its_cure(need, changes, reason):
    skip = unmet(criterion(need), case(**changes))
    assert (skip and skip.reason) == reason
    if "gaps" in changes:
        assert skip.explanation.endswith("Set CAPTURE=true.")


def test_a_screen_of_the_text_reads_an_incomplete_invocation():
    assert unmet(criterion(Need.RESPONSE, backend=Backend.SCREEN), case(complete=False)) is None


def test_a_conversation_needs_an_id_all_its_text_and_one_answer():
    whole = criterion(Need.USER_TEXT, Need.RESPONSE, Need.TOOL_CALLS, scope=Scope.CONVERSATION)
    assert unmet(whole, case(earlier=[case()], final_response=None, tool_calls=[])) is None
    assert unmet(whole, case(earlier=[case(**NO_CONTENT)])).reason is Reason.NO_CONTENT
    assert unmet(whole, case(earlier=[case(complete=False)])).reason is Reason.INCOMPLETE
    assert unmet(whole, case(conversation_id=None)).reason is Reason.NO_CONVERSATION


@pytest.mark.parametrize("returned", [Score(math.nan), Score(math.inf), Score(1.1), Score(-1), Score("1"), 1.0, None])
async def test_an_impossible_score_is_an_error(returned):
    assert (await run(bound(lambda _: asyncio.sleep(0, returned)), case())).reason is Reason.METRIC_ERROR


async def test_rounding_error_is_not_out_of_range():
    assert await run(bound(lambda _: asyncio.sleep(0, Score(1 + 1e-12))), case()) == Score(1)


async def test_a_metric_that_raises_or_hangs_gives_an_error_and_logs_no_text(caplog):
    async def raising(case):
        raise KeyError(case.invocation.user_text)

    assert (await run(bound(raising), case())).reason is Reason.METRIC_ERROR
    assert "KeyError" in caplog.text
    assert "Oslo" not in caplog.text
    assert (await run(bound(lambda _: asyncio.sleep(60), seconds=0.01), case())).reason is Reason.TIMEOUT


async def test_a_judge_error_that_a_library_swallows_still_voids_the_score():
    async def junk(call):
        raise unparseable("Junk.")

    async def swallowing(_):
        with suppress(JudgeError):
            await paid(CALL, Judge(), junk)
        return Score(1)

    assert (await run(bound(swallowing), case())).reason is Reason.JUDGE_UNPARSEABLE


@pytest.mark.parametrize(("afterwards", "reason"), [(0, None), (60, Reason.TIMEOUT)])
async def test_a_queue_at_the_gate_does_not_count_against_the_time_limit(afterwards, reason):
    @asynccontextmanager
    async def admit(call):
        await asyncio.sleep(0.6)
        yield

    async def two_calls(_):
        await asyncio.gather(*(paid(CALL, Judge(), lambda call: asyncio.sleep(0)) for _ in range(2)))
        return await asyncio.sleep(afterwards, Score(1))

    result = await run(bound(two_calls, seconds=0.5), case(), SimpleNamespace(admit=admit))
    assert getattr(result, "reason", None) is reason


@pytest.mark.parametrize("spelling", ["exact_match", "ExactMatch", "ExactMatchMetric", "exact-match"])
def test_a_metric_is_found_however_it_is_spelt(spelling):
    found = bind(spelling, category=Category.SAFETY).criterion
    assert (found.name, found.info.name, found.info.category) == (spelling, "exact_match", Category.SAFETY)
    assert pickle.loads(pickle.dumps(found)) == found


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("halucinations_v1", {}, r"criteria\.halucinations_v1: unknown metric .* Did you mean hallucinations_v1"),
        ("mine", {"metric": "exact_match", "threshold": 80}, r"criteria\.mine\.threshold: 80 is outside .* 0 to 1"),
        ("brier_score", {"origin": "a.yaml, line 3"}, r"^a\.yaml, line 3: criteria\.brier_score: .* offline only: \w"),
    ],
)
def test_a_bad_criterion_is_refused_with_its_key(name, settings, message):
    with pytest.raises(ConfigError, match=message):
        bind(name, **settings)


def test_the_version_changes_only_with_what_a_result_means():
    def version(**changes):
        return bind("contains", **{"threshold": 1, "expected": "Acme"} | changes).criterion.version.split("-")

    assert version(weight=3, sample_rate=0.5, origin="elsewhere") == version()
    assert version(expected="Other")[0] != version()[0]
    assert version(threshold=0.5)[0] == version()[0]
    assert version(threshold=0.5) != version()


def test_other_criteria_and_goldens_load_neither_adk_nor_the_openai_sdk():
    program = (
        "import sys, harnest_otel.metrics.goldens, harnest_otel.metrics.running\n"
        "from harnest_otel.config import Config, CriterionConfig\n"
        "from harnest_otel.metrics import catalogue, protocol\n"
        "for name in 'pii', 'ExactMatch':\n"
        "    catalogue.build(protocol.Request(name, CriterionConfig(), Config(), Config()))\n"
        "print(sorted({'google.adk', 'openai'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"

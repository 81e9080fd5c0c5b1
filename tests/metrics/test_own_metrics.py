import asyncio
import gc
import json
import pickle
import subprocess
import sys
import textwrap
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from harnest_otel.config import load_config
from harnest_otel.metrics.catalogue import build, catalogue
from harnest_otel.metrics.own.source import installed
from harnest_otel.metrics.protocol import Request
from harnest_otel.metrics.running import run
from harnest_otel.model import ConfigError, Reason, Score
from harnest_otel.pipeline.evaluate.scorer import Scorer
from harnest_otel.pipeline.files.read import read_invocations
from harnest_otel.pipeline.plan.profiles import make_plan
from tests.support.criteria import case
from tests.support.metric_rows import Tool, Turn
from tests.support.programs import eventually
from tests.support.turns import write_turns

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/own_metric"
OBEDIENT = """
    import os, re, sys, time
    from harnest_otel import Score, metric

    @metric(range=(0, 10**9))
    def mine(case):
        "Does what the answer says."
        return eval(case.invocation.final_response)
"""


@pytest.fixture
def bind(tmp_path):
    def bind(source, definition="mine:mine", criterion=None):
        (tmp_path / "mine.py").write_text(textwrap.dedent(source))
        settings = {"customMetrics": {"mine": definition}, "criteria": {"mine": criterion or {}}}
        (tmp_path / "config.json").write_text(json.dumps(settings))
        config = load_config(tmp_path / "config.json")
        return build(Request("mine", config.criteria["mine"], config, config))

    return bind


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_worked_example(tmp_path):
    found = (Tool("find_orders", {}, {"orders": ["A-17"]}),)
    turns = [Turn(answer=answer, tools=found) for answer in ("A-17 shipped.", "A-17 and A-99 shipped.", "Hello.")]
    with (
        closing(Scorer(load_config(EXAMPLE / "config.yaml"))) as scorer,
        read_invocations([write_turns(tmp_path / "traces.pb", turns)]) as invocations,
    ):
        results = [each.results[0] for each in scorer.score(invocations)]
    assert [(result.outcome, result.score) for result in results] == [("passed", 1), ("failed", 0.5), ("skipped", None)]
    assert results[1].explanation == "Invented: A-99."
    page = (ROOT / "docs/guides/own-metrics.md").read_text()
    assert all((EXAMPLE / name).read_text() in page for name in ("shop_metrics.py", "config.yaml"))


async def test_a_metric_that_misbehaves_spoils_only_its_own_result(bind, capfd):
    bound = bind(OBEDIENT, {"function": "mine:mine", "timeoutSeconds": 1})
    for answer, reason, words in [
        ("1 / 0", Reason.METRIC_ERROR, "ZeroDivisionError"),
        ("sys.exit(3)", Reason.METRIC_ERROR, "SystemExit"),
        ("os._exit(3)", Reason.METRIC_ERROR, "status 3"),
        ("time.sleep(600)", Reason.TIMEOUT, "after 1 s"),
        ("float('nan')", Reason.METRIC_ERROR, "not a finite number"),
        ("-1", Reason.METRIC_ERROR, "outside the range"),
        ("'0.5'", Reason.METRIC_ERROR, "it returned str"),
        ("None", Reason.NOT_APPLICABLE, ""),
    ]:
        evaluation = await run(bound, case(final_response=answer))
        assert (evaluation.reason, words in (evaluation.explanation or "")) == (reason, True), answer
        assert await run(
            bound, case(final_response="print('noise') or print('noise', file=sys.stderr) or True")
        ) == Score(1)
    assert "noise" not in "".join(capfd.readouterr())
    assert "mine" not in sys.modules


async def test_children_end_when_their_criterion_is_dropped(bind):
    bound = bind(OBEDIENT)
    pid = int((await run(bound, case(final_response="os.getpid()"))).value)
    del bound
    gc.collect()
    assert eventually(lambda: has_ended(pid))


@pytest.mark.parametrize("work", ["time.sleep(600)", "re.match('(a+)+$', 'a' * 60 + '!')"])
def test_a_busy_child_ends_when_its_parent_is_killed(bind, tmp_path, work):
    bind(OBEDIENT, {"function": "mine:mine", "timeoutSeconds": 1})
    answer = f"[open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid())), os.kill(os.getppid(), 9), {work}]"
    script = f"""
        import asyncio
        from harnest_otel.config import load_config
        from harnest_otel.metrics.running import run
        from tests.support.criteria import Request, build, case
        config = load_config({str(tmp_path / "config.json")!r})
        bound = build(Request("mine", config.criteria["mine"], config, config))
        asyncio.run(run(bound, case(final_response={answer!r})))
    """
    assert subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=ROOT).returncode == -9
    assert eventually(lambda: has_ended(int((tmp_path / "pid").read_text())))


async def test_waiting_behind_other_evaluations_is_not_a_timeout(bind):
    bound = replace(bind(OBEDIENT, "mine:mine"), seconds=0.5)
    slow = case(final_response="time.sleep(0.3) or 1")
    assert await asyncio.gather(*(run(bound, slow) for _ in range(6))) == [Score(1)] * 6


async def test_options_are_typed_parameters_and_a_function_may_be_async(bind):
    source = """
        async def mine(case, *, max_words: int):
            return len(case.invocation.final_response.split()) <= max_words and case.golden.response == "Oslo"
    """
    assert await run(bind(source, "mine.mine", {"maxWords": "6", "expected": "Oslo"}), case()) == Score(1)
    with pytest.raises(ConfigError, match=r"criteria\.mine\.max_word: unknown option; did you mean `max_words`"):
        bind(source, criterion={"max_word": 6})


@pytest.mark.parametrize(
    ("source", "definition", "message"),
    [
        ("", "absent:mine", "cannot load absent:mine: ModuleNotFoundError"),
        ("import os; os._exit(1)", "mine:mine", "its process ended with status 1"),
        ("x = 1\n1 / 0", "mine:mine", r"ZeroDivisionError: .*mine.py, line 2\)"),
        ("def mine(): ...", "mine:mine", "too many positional arguments"),
        ("", {"functon": "mine:mine"}, "line 1: custom_metrics.mine: unknown key `functon`; did you mean `function`"),
    ],
)
def test_a_metric_that_cannot_load_stops_start_up(bind, source, definition, message):
    with pytest.raises(ConfigError, match=message):
        bind(source, definition)


LAYERED = """
    from limits import LIMIT

    def mine(case):
        from team.rules import bonus
        return LIMIT + bonus(case)
"""


async def test_the_version_follows_all_of_the_teams_code_and_that_code_is_what_runs(bind, tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "limits.py").write_text("LIMIT = 0.5")
    (tmp_path / "team/rules.py").write_text("def bonus(case):\n    return {'': 0.25}[case.invocation.user_id or '']")
    first = bind(LAYERED)
    assert bind(f"{LAYERED}    # Only a comment.").criterion.version == first.criterion.version
    (tmp_path / "limits.py").write_text("LIMIT = 0.0")
    second = bind(LAYERED)
    (tmp_path / "team/rules.py").write_text("def bonus(case): return 0")
    third = bind(LAYERED)
    assert len({each.criterion.version for each in (first, second, third)}) == 3

    (tmp_path / "mine.py").unlink()
    assert await run(first, case()) == Score(0.75)
    failure = await run(first, case(user_id="nope"))
    assert failure.explanation.endswith(f"KeyError: 'nope' ({tmp_path}/team/rules.py, line 2)")


def test_a_process_that_builds_the_criteria_again_runs_the_same_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("def mine(case): return 1")
    plan, _ = make_plan(load_config({"custom_metrics": {"mine": "mine:mine"}, "criteria": {"mine": 1}}))
    (tmp_path / "mine.py").write_text("def mine(case): return 0")
    again, _ = make_plan(pickle.loads(pickle.dumps(plan.config)))
    assert again.profiles[0].criteria == plan.profiles[0].criteria


async def test_a_custom_metric_belongs_to_the_file_that_defines_it(tmp_path):
    overrides = []
    for team, score in (("a", 0.25), ("b", 0.75)):
        (tmp_path / team).mkdir()
        (tmp_path / team / "checks.py").write_text(f"def policy(case): return {score}")
        document = {"customMetrics": {"policy": "checks:policy"}, "criteria": {"policy": 0.5}}
        (tmp_path / team / "test_config.json").write_text(json.dumps(document))
        overrides.append({"match": {"agent": team}, "criteria_file": tmp_path / team / "test_config.json"})
    overrides[1]["criteria"] = {"policy": 0.9}
    config = load_config({"overrides": overrides})
    requests = [Request("policy", each.settings.criteria["policy"], each.settings, config) for each in config.overrides]
    assert [await run(build(request), case()) for request in requests] == [Score(0.25), Score(0.75)]
    with pytest.raises(ConfigError, match="unknown metric 'policy'"):
        make_plan(load_config({"overrides": overrides, "criteria": {"policy": 1}}))


async def test_an_adk_custom_metric(bind):
    source = """
        from google.adk.evaluation.evaluator import EvalStatus, EvaluationResult

        def mine(metric, actual, expected, scenario):
            words = len(actual[0].final_response.parts[0].text.split())
            score = words + metric.criterion.bonusWords
            status = EvalStatus.PASSED if score < 10 else EvalStatus.FAILED
            return EvaluationResult(overall_score=score, overall_eval_status=status)
    """
    info = {"metricName": "mine", "metricValueInfo": {"interval": {"minValue": 0, "maxValue": 100}}}
    bound = bind(source, {"codeConfig": {"name": "mine.mine"}, "metricInfo": info}, {"threshold": 5, "bonusWords": 1})
    assert (await run(bound, case())).value == 7
    assert "says FAILED, yet its score 21 reaches" in (await run(bound, case(final_response="a " * 20))).explanation
    assert "If lower is better" in (await run(bound, case(final_response="a"))).explanation


async def test_entry_points_are_listed_and_a_broken_one_harms_no_other(tmp_path, monkeypatch, request):
    (tmp_path / "plugin.py").write_text(textwrap.dedent(OBEDIENT))
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    points = "[harnest_otel.metrics]\nobedient = plugin:mine\nbroken = plugin:absent\n"
    (tmp_path / "plugin-1.dist-info/entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    installed.cache_clear()
    request.addfinalizer(installed.cache_clear)
    (tmp_path / "config.yaml").write_text("criteria: {obedient: 2}")
    config = load_config(tmp_path / "config.yaml")

    listed = {info.name: info for info in catalogue(config)}
    assert (listed["obedient"].description, listed["obedient"].range) == ("Does what the answer says.", (0, 10**9))
    assert listed["broken"].description.startswith("Cannot be loaded")
    bound = build(Request("obedient", config.criteria["obedient"], config, config))
    assert await run(bound, case(final_response="Score(3, 'Why.')")) == Score(3, "Why.")

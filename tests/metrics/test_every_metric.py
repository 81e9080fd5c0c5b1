"""Every metric, from OTLP bytes to a result."""

import json
from contextlib import closing, nullcontext

import pytest

from harnest_otel.config import Config, load_config
from harnest_otel.demo.judge import Fault
from harnest_otel.metrics.catalogue import find
from harnest_otel.metrics.harness.entries import entries
from harnest_otel.pipeline.evaluate.scorer import Scorer
from harnest_otel.pipeline.files.read import read_invocations
from tests.metrics import adk_cases, harness_cases
from tests.support.criteria import judge  # noqa: F401
from tests.support.turns import write_turns

SPECIFIED = [*adk_cases.ROWS, *harness_cases.IN_THE_SPECIFICATION]
EVERY = [*SPECIFIED, *harness_cases.FURTHER]
EMBEDDED = "EmbeddingSimilarity"
FAULTS = {
    "empty object": Fault(text="{}"),
    "NaN": Fault(text="NaN"),
    "NaN score": Fault(text='{"reasoning": "Fine.", "score": NaN, "level": "NaN", "is_valid": NaN}'),
    "prose": Fault(text="It all looks fine to me, so I would give it 1.0."),
    "cut": Fault(cut=True),
    "HTTP 500": Fault(status=500),
}


def rows(chosen):
    return pytest.mark.parametrize("row", chosen, ids=[row.metric for row in chosen])


@pytest.fixture
def result_of(judge, tmp_path, monkeypatch):  # noqa: F811
    def result_of(row, trial):
        settings = {"criteria": {row.metric: row.criterion}, "screens": False, "judge": {"max_attempts": 1}}
        if trial.eval_set:
            (tmp_path / "weather.evalset.json").write_text(json.dumps(trial.eval_set))
            settings["eval_sets"] = "weather.evalset.json"
        (tmp_path / "config.json").write_text(json.dumps(settings))
        config, judge.reply = load_config(tmp_path / "config.json"), trial.judge
        with (
            trial.setup(monkeypatch, tmp_path) if trial.setup else nullcontext(),
            closing(Scorer(config)) as scorer,
            read_invocations([write_turns(tmp_path / "traces.pb", trial.turns)]) as invocations,
        ):
            *earlier, last = (each.results[0] for each in scorer.score(invocations))
        assert len(earlier) == len(trial.turns) - 1
        assert {result.reason for result in earlier} <= {"not_last_turn"}
        return last

    return result_of


@rows(EVERY)
def test_one_case_passes_one_fails_and_one_is_skipped(row, result_of, judge):  # noqa: F811
    skipped = result_of(row, row.lacks)
    assert (skipped.outcome, skipped.reason, skipped.score) == ("skipped", row.reason, None)
    assert judge.requests == []
    for trial, outcome in ((row.passes, "passed"), (row.fails, "failed")):
        result = result_of(row, trial)
        assert result.outcome == outcome, result
        assert trial.score is None or result.score == pytest.approx(trial.score)


@rows([row for row in SPECIFIED if row.passes.judge and row.metric != EMBEDDED])
def test_a_judge_that_misbehaves_gives_an_error(row, result_of, judge):  # noqa: F811
    for name, judge.fault in FAULTS.items():
        result = result_of(row, row.passes)
        reason = "judge_unavailable" if name == "HTTP 500" else "judge_unparseable"
        assert (name, result.outcome, result.reason, result.score) == (name, "error", reason, None)


@rows([row for row in harness_cases.FURTHER if row.passes.judge and row.metric != "answer_similarity"])
def test_no_further_metric_scores_an_empty_reply(row, result_of, judge):  # noqa: F811
    judge.fault = FAULTS["empty object"]
    assert result_of(row, row.passes).reason == "judge_unparseable"


def test_embeddings_that_misbehave_give_an_error(result_of, judge):  # noqa: F811
    row = next(row for row in SPECIFIED if row.metric == EMBEDDED)
    bodies = [b"{}", b'{"data": [{"embedding": [NaN]}, {"embedding": [1]}]}', b"Fine.", b'{"data": [{"embe']
    for judge.fault in [*(Fault(body=body) for body in bodies), Fault(status=500)]:
        assert result_of(row, row.passes).outcome == "error"


def test_the_table_has_every_harness_metric_that_works_on_a_trace():
    tested = {find(row.metric, Config())[1].name for row in EVERY}
    assert {name for name, entry in entries().items() if not entry.info.offline_reason} - tested == set()

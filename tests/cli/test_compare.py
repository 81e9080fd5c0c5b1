import json
import time

import pytest
from click.testing import CliRunner

from harnest_otel.analysis.compare import agents
from harnest_otel.cli.main import main
from tests.console import shop
from tests.console.conftest import SCREENED, Console
from tests.support.export_requests import write_requests

ASKED = {"baseline": "1.0", "candidate": "1.1"}


def compare(*arguments, exit_code):
    result = CliRunner().invoke(main, ["compare", "--baseline", "1.0", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def releases(invocations, *making_up):
    during = {"start": time.time() - 100, "end": time.time() - 1}
    return [shop.release(f"1.{n}", invocations, share, **during) for n, share in enumerate(making_up)]


def test_files_the_store_and_the_route_give_one_answer(make_rig, database_url, tmp_path):
    console, requests = Console(make_rig(**SCREENED)), releases(70, 0.0, 0.6, 0.0)
    files = "--config", tmp_path / "config.json", write_requests(tmp_path / "traces.pb", *requests)
    for request in requests:
        console.take(request)

    stored = compare("--candidate", "1.1", "--database", database_url, "--json", exit_code=1)
    assert stored == compare("--candidate", "1.1", *files, "--json", exit_code=1)
    assert [(each["metric"], each["verdict"]) for each in stored["criteria"]] == [
        ("error_rate", "undecided"),
        ("groundedness", "worse"),
    ]
    assert console.api("/compare", **shop.NAME, **ASKED, by="", margin="") == stored | {"others": []}

    assert "more invocations of the candidate" in compare("--candidate", "1.2", "--database", database_url, exit_code=3)
    assert "no_worse" in compare("--candidate", "1.2", "--margin", "30%", "--database", database_url, exit_code=0)
    for source in files, ("--database", database_url):
        assert "no criterion tone" in compare("--candidate", "1.1", "--metric", "tone", *source, exit_code=2)
        assert "`dimensions`" in compare("--candidate", "1.1", "--by", "tennant", *source, exit_code=2)
    # A canary that has had no traffic yet is no error to Argo Rollouts.
    early = console.api("/compare", **shop.NAME, baseline="1.0", candidate="2.0", margin="5%")
    assert (early["verdict"], early["notes"]) == (
        "undecided",
        ["The release 2.0 was never seen. Those seen are: 1.0, 1.1, 1.2."],
    )
    assert console.api("/compare", service="absent", **ASKED)["verdict"] == "undecided"
    for wrong in {"margin": "5"}, {"candidate": "1.0"}, {"canddate": "1"}:
        assert 400 <= console.get("/api/v1/compare", params=ASKED | wrong).status_code < 500


def test_a_large_side_is_sampled_evenly_and_a_sampled_criterion_more_widely(make_rig, database_url, monkeypatch):
    monkeypatch.setattr(agents, "_FIRST_READ", 30)
    rig = make_rig(screens=False, criteria={"groundedness": 0.8, "latency": {"threshold": 1, "sample_rate": 0.2}})
    for request in releases(150, 0.0, 0.0):
        rig.receive(request)
    rig.wait(11)
    rig.evaluate()
    asked = "--candidate", "1.1", "--database", database_url, "--json"
    assert compare(*asked, exit_code=3)["criteria"][0]["candidate_scores"] > 140
    monkeypatch.setattr(agents, "_SECOND_READ", 30)
    found = compare(*asked, exit_code=3)
    assert found["candidate_invocations"] > 140
    errors, screened, sampled = (each["candidate_scores"] for each in found["criteria"])
    assert 25 < errors == screened < 35
    # The same thirty invocations would hold about six of the sampled criterion's scores.
    assert sampled > 12


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--margin", "5"], "such as 0.05 or 5%"),
        (["--by", "tenant.id"], "add it to `dimensions`"),
        (["--candidate", "1.0"], "are both"),
    ],
)
def test_bad_usage_names_its_cause(tmp_path, arguments, cause):
    assert cause in compare("--candidate", "1.1", *arguments, tmp_path, exit_code=2)

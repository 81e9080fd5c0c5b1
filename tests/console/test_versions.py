"""A criterion's figures are those of the version in force."""

from tests.console import shop


def traffic(console, count):
    spans = [each for _ in range(count) for each in shop.turn("Hello?", "Hello.", end=console.now, seconds=8)]
    console.rig.receive(shop.request(spans))
    console.rig.wait(11)
    console.rig.evaluate()
    console.settle()


def latency(console):
    return next(each for each in console.api("/agent", **shop.NAME)["criteria"] if each["name"] == "latency")


def test_a_new_version_is_not_blended_with_the_old(make_console):
    old = make_console(criteria={"latency": {"threshold": 1, "max_ms": 1000}})
    traffic(old, 20)
    assert latency(old)["level"]["failure_rate"]["value"] == 1
    old_version = latency(old)["version"]

    new = make_console(criteria={"latency": {"threshold": 1, "max_ms": 60_000}})
    traffic(new, 5)
    shown = latency(new)
    assert (shown["level"]["scored"], shown["level"]["failure_rate"]["value"]) == (5, 0)
    losses = {loss["reason"]: loss["invocations"] for stage in shown["funnel"] for loss in stage["losses"]}
    assert losses == {"other_version": 20}
    assert new.api("/agents")["agents"][0]["criteria"]["latency"]["scored"] == 5

    assert new.api("/invocations", metric="latency", outcome="failed")["invocations"] == []
    assert len(new.api("/invocations", metric="latency", outcome="failed", version=old_version)["invocations"]) == 20
    samples = new.rig.scrape()
    assert samples.by("harnest_evaluations_total", "outcome", metric="latency") == {"failed": 20, "passed": 5}
    assert len(samples.select("harnest_estimated_evaluated_total", metric="latency")) == 1

import pytest

from harnest_otel.demo.judge import MODEL, Fault
from tests.support.criteria import judge  # noqa: F401
from tests.support.rig import turn_spans

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def console(make_console, judge):  # noqa: F811
    console = make_console(
        criteria={"toxicity": 0.5}, prices={MODEL: {"input_per_million": 1000, "output_per_million": 0}}
    )
    console.rig.receive_spans(*turn_spans(1))
    console.rig.wait(11)
    return console


def test_a_days_cost_is_given_at_the_present_rate(console):
    assert console.api("/agents")["judges"] is None
    console.rig.evaluate()
    console.rig.skip(1800)
    console.settle()
    spent = console.rig.scrape().sum("harnest_judge_cost_usd_total")
    assert console.api("/agents")["judges"]["usd_per_day"] == pytest.approx(48 * spent, rel=0.1)
    assert "a day at the rate since" in console.page("/")


def test_a_model_that_is_gone_is_named_until_the_judge_answers_again(console, judge):  # noqa: F811
    judge.fault = Fault(status=404, text="model_not_found")
    console.rig.evaluate(until=lambda: judge.requests)
    console.settle()
    assert f"<code>{MODEL}</code>: this model no longer exists" in console.page("/")
    judge.fault = None
    console.rig.skip(10)
    console.rig.evaluate()
    console.settle()
    assert "no longer exists" not in console.page("/")

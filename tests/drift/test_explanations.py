import pytest

from benchmarks.drift import OTHERS, blamed
from benchmarks.simulated import DAY, Agent
from harnest_otel.model.drift import Cause, Reading

OLD = ("service_version=1.0", "prompt=aaa", "model=small", "tool=search")
NEW = ("service_version=1.1", "prompt=bbb", "model=small", "tool=search")


def play(agent, count, rate, slices):
    agent.run(count, lambda: agent.verdict(rate, slices, agent.sent))


@pytest.mark.parametrize("healthy", [150, 300])
def test_a_bad_release_is_caught_and_named_within_a_minute(healthy):
    named = 0
    for seed in range(30):
        agent = Agent(seed, 3 * DAY, others=OTHERS)
        play(agent, healthy, 0.03, OLD)
        assert not agent.incidents
        released = agent.now
        assert agent.until_alarm(90, lambda: agent.verdict(0.5, NEW, agent.sent))  # noqa: B023
        [incident] = agent.open
        if incident.cause:
            named += 1
            assert incident.cause == Cause("service_version", "1.1", 1, incident.after, None, 0)
            assert released - 11 < incident.began_at < released + 3
            assert all(int(each.trace_id) > healthy for each in incident.examples)
    assert named >= 29


@pytest.mark.parametrize(
    ("culprit", "share", "rate"),
    [("service_version=new", 0.25, 0.4), ("model=bad", 0.3, 0.4), ("tool=bad", 0.15, 0.7), (None, 1, 0.25)],
)
def test_the_slice_is_named_or_none_is(culprit, share, rate):
    names = [blamed(seed, culprit, share, rate, harmless_release=True) for seed in range(10)]
    assert names.count(culprit) >= 9


def test_a_slice_that_was_always_worse_is_named_when_it_grows():
    agent = Agent(0, 1000)

    def verdict(share):
        hard = agent.random.random() < share
        return agent.verdict(0.5 if hard else 0.02, ("model=a", "tool=refund") if hard else ("model=a",))

    agent.run(3000, lambda: verdict(0.05))
    agent.run(300, lambda: verdict(0.5))
    cause = agent.open[0].cause
    assert (cause.kind, cause.value) == ("tool", "refund")
    assert (cause.share, cause.inside, cause.outside) == pytest.approx((0.5, 0.5, 0.02), abs=0.1)


def test_the_explanation_sharpens_and_shows_the_worst_of_distinct_conversations():
    agent, scores = Agent(0, 1000), {}

    def score(low):
        value = agent.random.uniform(low, 1)
        observation = agent.observation((Reading("judged", "1", value, 0, 1, value < 0.6, 1),), OLD, agent.sent // 2)
        scores[observation.trace_id] = value
        return observation

    agent.run(3000, lambda: score(0.58))
    began = agent.now
    agent.run(600, lambda: score(0))
    [incident] = agent.open
    assert incident.cause is None
    assert incident.scores > 250
    assert (incident.before, incident.after) == pytest.approx((0.05, 0.6), abs=0.07)
    assert incident.began_at == pytest.approx(began, abs=20 * DAY / 1000)
    assert [each.value for each in incident.examples] == sorted(scores[each.trace_id] for each in incident.examples)
    assert len({(int(each.trace_id) - 1) // 2 for each in incident.examples}) == 5
    assert incident.examples[-1].value < 0.03

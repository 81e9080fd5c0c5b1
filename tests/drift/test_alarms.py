"""What must raise an alarm, what must not, and how an alarm ends."""

import random
from statistics import fmean

import pytest

from benchmarks.drift import OTHERS, step_delay, whole_invocation
from benchmarks.simulated import DAY, JUDGED, Agent, screened
from harnest_otel.config import Sampling
from harnest_otel.drift import UnreadableState, Watch
from harnest_otel.model.drift import Ending, Measure, Operation, Reading
from harnest_otel.sampling import Sampler, Steering


def reading(failed, weight=1.0, version="1", **options):
    return (Reading("judged", version, float(not failed), 0.0, 1.0, failed, weight, **options),)


def play(agent, count, rate, **options):
    agent.run(count, lambda: agent.observation(reading(agent.random.random() < rate, **options)))
    return agent


def alarmed(per_day=5000, **options):
    agent = play(play(Agent(0, per_day), 2500, 0.05, **options), 100, 0.4, **options)
    assert len(agent.open) == 1
    return agent


def status(agent):
    [found] = agent.watch.status(agent.now)
    return found


def test_a_small_agent_notices_a_gross_change_while_warming_up():
    delays = [step_delay(Agent(seed, 50, others=OTHERS), 100, 0.05, 0.5) for seed in range(100)]
    assert None not in delays
    assert fmean(delays) < 30


def test_a_doubling_is_noticed_after_warming_up():
    assert fmean(step_delay(Agent(seed, 100, others=OTHERS), 3000, 0.05, 0.1) for seed in range(10)) < 900


def test_the_time_left_to_warm_up_follows_the_pace():
    agent = play(Agent(0, 50, others=OTHERS), 1, 0)
    assert (status(agent).warming_up, status(agent).warm_up_seconds, status(agent).baseline) == (True, None, None)
    assert status(play(agent, 499, 0.05)).warm_up_seconds == pytest.approx(30 * DAY, rel=0.15)
    warm = status(play(agent, 1500, 0.05))
    assert (warm.warming_up, warm.warm_up_seconds, warm.scores) == (False, 0, 2000)
    assert warm.baseline == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize(("per_day", "days"), [(100, 20), (1500, 2)])
def test_a_daily_cycle_in_every_series_raises_nothing(per_day, days):
    agent = Agent(0, per_day)
    agent.run(per_day * days, lambda: whole_invocation(agent, 1 + 0.3 * agent.cycle))
    assert len(agent.watch.status(agent.now)) == 11
    assert not agent.incidents


def test_the_allowance_for_the_cycle_is_what_keeps_a_busy_agent_quiet():
    def alarms(**options):
        agent = Agent(0, 40_000, **options)
        agent.run(60_000, lambda: agent.verdict(0.2 * (1 + 0.3 * agent.cycle)))
        return len(agent.incidents)

    assert alarms() == 0 < alarms(swing=0)


def test_a_fault_cannot_hide_in_the_calm_hours():
    agent = Agent(0, 50_000)

    def verdict(factor):
        return agent.verdict(factor * 0.3 * (1 + 0.3 * agent.cycle))

    agent.run(50_000, lambda: verdict(1))
    while agent.cycle > -0.98:
        agent.run(200, lambda: verdict(1))
    assert not agent.incidents
    agent.run(2000, lambda: verdict(2))
    assert len(agent.open) == 1


def test_the_sensitivity_is_shared_by_all_series():
    agent = Agent(2, 40, sensitivity=4)
    agent.run(3600, lambda: whole_invocation(agent, 1))
    assert 1 <= len(agent.incidents) <= 4 * 3


@pytest.mark.parametrize("usual", [0, 0.05])
@pytest.mark.parametrize("healthy", [100, 3000])
def test_one_long_bad_conversation_raises_nothing_and_hides_nothing(usual, healthy):
    agent = play(Agent(0, 1000), healthy, usual)
    agent.run(500, lambda: agent.observation(reading(True), (), 7, Operation(None, None, None, 1)))
    assert not play(agent, 100, usual).incidents
    assert agent.until_alarm(120, lambda: agent.verdict(0.5, conversation=agent.sent))


def turns(agent, rate, length):
    """Conversations whose turns all share one verdict, as they are assembled."""
    while True:
        failed, conversation = agent.random.random() < rate, agent.sent
        for _ in range(length()):
            yield agent.observation(reading(failed), (), conversation, Operation(None, None, None, 1))


def test_turns_that_share_a_verdict_raise_nothing_until_more_conversations_fail():
    agent = Agent(0, 1000)

    def length():
        return 10 if agent.random.random() < 0.3 else 1

    agent.run(15_000, turns(agent, 0.05, length).__next__)
    assert not agent.incidents
    assert agent.until_alarm(400, turns(agent, 0.5, length).__next__)


def sampled(agent, sampler, count, failing, **settings):
    """Through the real sampler. Returns the number judged."""
    chosen, judged = Sampling(**settings), []
    for _, (invocation, screens, failed) in zip(range(count), screened(agent.random, failing), strict=False):
        invocation.failed = failed and agent.random.random() < 0.8
        [decision] = sampler.decide(invocation, [JUDGED], chosen, screens, Steering(), agent.now)
        observation = agent.observation(reading(failed, 1 / decision.probability))
        judged += [observation] * decision.sampled
    agent.feed(judged)
    return len(judged)


def test_no_change_of_sampler_raises_an_alarm_but_a_change_under_it_does():
    agent, sampler = Agent(0, 20_000), Sampler()
    all_errors = [{"match": {"failed": True}, "rate": 1}]
    for count, settings in [
        (2000, {"rate": 1}),
        (10_000, {"rate": 0.1}),
        (10_000, {"rate": 0.01, "rules": all_errors}),
        (1000, {"rate": 1}),
        (10_000, {}),
        (5000, {"rate": 0.2, "by_risk": False}),
    ]:
        sampled(agent, sampler, count, 0.05, **settings)
    assert not agent.incidents
    sampled(agent, sampler, 3000, 0.25, rate=0.1)
    [incident] = agent.open
    assert (incident.before, incident.after) == pytest.approx((0.05, 0.25), rel=0.35)


def test_one_absurd_weight_does_not_blind_a_series():
    agent = play(Agent(0, 1000), 1000, 0.05)
    agent.feed([agent.observation(reading(True, 2.0**56))])
    assert not play(agent, 500, 0.05).incidents
    assert agent.until_alarm(60, lambda: agent.verdict(0.5))


def test_scores_without_a_threshold_are_watched_on_their_own_scale():
    agent = Agent(0, 1000)

    def score(mean):
        return agent.observation((Reading("stars", "1", agent.random.gauss(mean, 0.2), 1, 5, None, 1),))

    agent.run(3000, lambda: score(4.3))
    agent.run(500, lambda: score(4.5))
    assert not agent.incidents
    assert agent.until_alarm(200, lambda: score(3.6))
    [incident] = agent.open
    assert incident.measure is Measure.MEAN_SCORE
    assert (incident.before, incident.after) == pytest.approx((4.35, 3.6), abs=0.1)


@pytest.mark.parametrize("metric", ["error_rate", "duration", "cost"])
def test_operational_series(metric):
    agent = Agent(0, 5000)

    def run(worse):
        failed = agent.random.random() < (0.3 if worse == "error_rate" else 0.01)
        duration = agent.random.lognormvariate(1, 0.3) * (1.8 if worse == "duration" else 1)
        return agent.observation(operation=Operation(failed, duration, 0.003 if worse == "cost" else 0.002, 1))

    agent.run(2500, lambda: run(None))
    agent.run(200, lambda: run(metric))
    [incident] = agent.incidents.values()
    assert incident.metric == metric
    assert incident.before < 0.06
    assert incident.after > 0.2
    assert (incident.limit or 0) == pytest.approx({"duration": 4.45, "cost": 0.002}.get(metric, 0), rel=0.08)
    assert all(each.value > (incident.limit or 0) for each in incident.examples)
    agent.run(500, lambda: run(None))
    assert [each.ending for each in agent.incidents.values()] == [Ending.RECOVERED]


@pytest.mark.parametrize("rate", [0.12, 0.4])
def test_a_lasting_fault_never_becomes_normal(rate):
    agent = play(Agent(0, 1000), 3000, 0.05)
    agent.run(15_000, lambda: agent.verdict(rate * (1 + 0.3 * agent.cycle)))
    assert len(agent.incidents) == len(agent.open) == 1
    assert (status(agent).alarm, status(agent).evidence) == (True, 1)
    assert status(agent).baseline < 0.065


def test_an_alarm_outlasts_a_partial_repair_clears_on_recovery_and_can_come_again():
    agent = alarmed()
    assert play(agent, 1000, 0.2).open
    assert not play(agent, 600, 0.05).open
    assert agent.incidents[1].ending is Ending.RECOVERED
    assert len(play(agent, 1000, 0.05).incidents) == 1
    began = agent.now
    [again] = play(agent, 100, 0.5).open
    assert again.number == 2
    assert again.before < 0.07
    assert again.began_at == pytest.approx(began, abs=20 * DAY / 5000)


def test_an_accepted_level_is_the_new_normal():
    agent = play(alarmed(), 500, 0.4)
    assert agent.watch.accept(2, agent.now) == []
    [agent.incidents[1]] = agent.watch.accept(1, agent.now)
    assert agent.incidents[1].ending is Ending.ACCEPTED
    assert status(agent).baseline == pytest.approx(0.4, abs=0.05)
    assert not play(agent, 3000, 0.4).open
    assert play(agent, 150, 0.9).open


def test_a_new_version_starts_a_new_baseline():
    agent = play(alarmed(), 300, 0.4, version="2")
    assert [each.ending for each in agent.incidents.values()] == [Ending.SUPERSEDED]
    assert (status(agent).version, status(agent).scores, status(agent).alarm) == ("2", 300, False)


def test_versions_that_run_side_by_side_are_each_watched():
    agent = Agent(0, 1000)

    def either(first_rate):
        version = agent.random.choice("12")
        failed = agent.random.random() < (first_rate if version == "1" else 0.3)
        return agent.observation(reading(failed, version=version))

    agent.run(2000, lambda: either(0.05))
    agent.run(200, lambda: either(0.5))
    assert [(each.version, each.ending) for each in agent.incidents.values()] == [("1", None)]
    assert status(agent).alarm


def test_a_series_that_falls_silent_ends_its_incident_and_is_forgotten():
    agent = alarmed()
    assert agent.watch.tidy(agent.now + 3 * DAY) == []
    assert [each.ending for each in agent.watch.tidy(agent.now + 8 * DAY)] == [Ending.SILENT]
    assert agent.watch.status(agent.now + 8 * DAY) == []
    agent.watch.tidy(agent.now + 100 * DAY)
    assert [each.ended_at is not None for each in agent.watch.take_groups()] == [True]
    assert len(agent.watch.dump()) < 150


def test_only_drift_in_a_screen_is_suspicious_and_only_for_a_day():
    judged, screen = alarmed(), alarmed(screen=True)
    assert not judged.watch.suspicious(judged.now)
    assert screen.watch.suspicious(screen.now)
    assert not screen.watch.suspicious(screen.now + 2 * DAY)


@pytest.mark.parametrize(
    "clock", [lambda agent: 0.0, lambda agent: 1e18, lambda agent: agent.random.uniform(0, agent.now)]
)
def test_a_wrong_clock_neither_raises_nor_hides_an_alarm(clock):
    agent = Agent(0, 1000)

    def verdict(rate):
        observation = agent.verdict(rate)
        observation.time = clock(agent)
        return observation

    agent.run(3000, lambda: verdict(0.05))
    assert not agent.incidents
    assert agent.until_alarm(100, lambda: verdict(0.5))


def test_saving_and_loading_changes_nothing():
    kept, restarted = Agent(0, 5000), Agent(0, 5000)
    for level in (1, 1, 1, 4, 4, 1, 1):
        for agent in (kept, restarted):
            agent.run(300, lambda: whole_invocation(agent, level))  # noqa: B023
        restarted.watch = Watch.load(restarted.watch.dump())
    assert kept.incidents == restarted.incidents != {}
    assert kept.watch.dump() == restarted.watch.dump()


@pytest.mark.parametrize("state", [b"", b"\x02\x90", b"\x01\xc1", b"\x01\x94\x01"])
def test_unreadable_state_is_named(state):
    with pytest.raises(UnreadableState):
        Watch.load(state)


def test_state_is_bounded_whatever_the_traffic_is_called():
    agent, rng = Agent(0, 100_000), random.Random(0)

    def unique():
        return agent.verdict(0.2, (f"tool={rng.random()}", f"prompt={rng.random()}"), rng.getrandbits(32))

    agent.run(10_000, unique)
    size = len(agent.watch.dump())
    agent.run(30_000, unique)
    for version in range(100):
        play(agent, 1, 0, version=str(version))
        assert len(agent.watch.dump()) < 1.15 * size < 150_000


def test_a_baseline_without_failures_is_not_trusted_over_a_low_steady_rate():
    agent = play(Agent(0, 1000), 2000, 0)
    agent.run(10_000, lambda: agent.observation(reading(agent.sent % 400 == 0)))
    assert not agent.incidents
    assert agent.until_alarm(20, lambda: agent.verdict(0.5))

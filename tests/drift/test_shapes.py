"""Traffic that is not steady: what is notified, how often, and when it ends."""

from dataclasses import replace

import pytest

from benchmarks.drift_shapes import HOUR, JOB, Request, Shop, told, with_job
from benchmarks.simulated import DAY, Agent
from harnest_otel.drift import Watch
from harnest_otel.model.drift import Ending, Measure, Operation, Reading, Topic

BAD_RELEASE = Request(hard=8, slow=2.5, release="1.1")


@pytest.fixture(scope="module")
def _healthy():
    return Shop(0).send(1000)


@pytest.fixture
def shop(_healthy):
    return _healthy.fork(1)


class Errors(Agent):
    """An agent with only an error rate and a duration, which is quick to simulate."""

    def __init__(self, per_day=1000):
        super().__init__(0, per_day, others=8)

    def send(self, count, rate=0.02, slices=(), *, faster=1, slow=1, conversation=None, user=None):
        def make():
            operation = Operation(self.random.random() < rate, slow * self.random.lognormvariate(0, 0.4), None, 1)
            seen = self.observation((), slices, conversation and conversation(), operation)
            return replace(seen, user=user and user())

        self.per_day *= faster
        self.run(count, make)
        self.per_day /= faster
        return self

    def until(self, time):
        while self.now < time:
            self.send(5)
        return self

    def metrics(self):
        return [each.metric for each in self.incidents.values()]


@pytest.mark.parametrize("ids", [1, 2, 5, 20, 60])
@pytest.mark.parametrize("kind", ["conversation", "user"])
def test_a_fault_is_found_however_few_ids_the_traffic_has(ids, kind):
    agent = Errors()
    reused = {kind: lambda: agent.random.randrange(ids)}
    assert not agent.send(300, **reused).incidents
    assert agent.send(60, 1, **reused).metrics() == ["error_rate"]
    assert not agent.send(100, **reused).open


def test_a_fault_is_found_where_each_process_has_one_id_for_all_its_traffic():
    agent = Errors().send(200, conversation=lambda: 1).send(200, conversation=lambda: 2)
    assert agent.send(60, 1, conversation=lambda: 3).metrics() == ["error_rate"]


def test_a_default_id_beside_a_few_real_ones_hides_nothing():
    agent = Errors()

    def mostly_default():
        return agent.sent if agent.random.random() < 0.03 else 0

    assert agent.send(300, conversation=mostly_default).send(20, 1, conversation=mostly_default).open


@pytest.mark.parametrize("regulars", [None, 30])
def test_one_bot_raises_nothing_and_hides_nothing(regulars):
    agent = Errors()
    people = regulars and (lambda: agent.random.randrange(regulars))
    agent.send(1500, user=people)
    for _ in range(30):
        agent.send(50, 1, faster=3, user=lambda: -1).send(20, user=people)
    assert not agent.incidents
    assert agent.send(40, 0.8, user=people).open


@pytest.mark.parametrize(("hours", "faster"), [(24, 20), (12, 20), (7 * 24, 20), (5, 20), (24, 1)])
def test_recurring_work_is_notified_once(hours, faster):
    agent = Errors(300).send(300)
    began = agent.now
    for run in range(1, 5):
        agent.until(began + run * hours * HOUR).send(60 if faster > 1 else 30, 0.05, faster=faster, slow=3)
    assert agent.send(40).metrics() == ["duration"]
    assert not agent.open


def test_a_known_job_excuses_neither_a_worse_one_nor_a_slowdown_that_outlasts_it(shop):
    with_job(shop, 2, 24)
    [first] = shop.groups.values()
    assert (first.severity, set(first.metrics)) == ("warning", {"cost", "duration"})
    shop.send(990, seconds=DAY - 600).send(100, replace(JOB, errors=0.6), 600).send(100, Request(slow=2.5))
    assert [each.metric for each in shop.pages] == ["error_rate"]
    assert {each.metric for each in shop.incidents.values() if not each.ending} == {"cost", "duration"}


def test_a_known_job_that_begins_to_fail_pages_each_time():
    agent = Errors(200).send(200)
    began = agent.now
    for day in range(1, 29):
        agent.until(began + day * DAY).send(60, 0.02 if day < 4 else 0.6, faster=40)
    assert agent.metrics() == ["error_rate"] * 25


def test_a_tenants_fault_stays_open_while_the_tenant_is_quiet():
    agent = Errors()
    for count, rate in (200, 0.02), (200, 0.02), (40, 0.7), (40, 0.7):
        agent.send(count, rate, ("tenant=b",)).send(300, 0.02, ("tenant=a",))
    assert [(each.cause.value, each.ending) for each in agent.incidents.values()] == [("b", None)]
    assert not agent.send(10, 0, ("tenant=b",)).open


def test_an_outage_pages_again_at_the_same_hour_of_the_next_day():
    agent = Errors(300).send(300)
    began = agent.now
    for day in (1, 2):
        agent.until(began + day * DAY).send(40, 1, faster=6)
    assert agent.metrics() == ["error_rate", "error_rate"]


@pytest.mark.parametrize(("per_day", "count", "rate"), [(1000, 15, 1), (1_000_000, 2000, 1), (1000, 300, 0.5)])
def test_a_gross_fault_ends_within_60_healthy_invocations(per_day, count, rate):
    agent = Errors(per_day).send(1000).send(count, rate)
    assert agent.open
    assert not agent.send(60).open


def test_traffic_that_comes_late_neither_ends_an_incident_nor_opens_it_again():
    agent = Errors().send(300)

    def held_back(rate):
        return [agent.observation(operation=Operation(agent.random.random() < rate, 1, None, 1)) for _ in range(50)]

    healthy = held_back(0)
    agent.send(30, 1).feed(healthy)
    assert agent.open
    failing = held_back(1)
    agent.send(60).feed(failing)
    assert [each.ending for each in agent.incidents.values()] == [Ending.RECOVERED]


def test_one_bad_release_is_one_page_that_names_it_and_ends_with_the_rollback(shop):
    shop.send(400, BAD_RELEASE)
    assert told(shop) == "critical release=1.1"
    assert len(shop.incidents) >= 8
    assert {each.group for each in shop.incidents.values()} == {1}
    assert shop.groups[1].topic in (Topic.QUALITY, Topic.ERROR_RATE)
    assert shop.until_ended() <= 60


def test_faults_with_differing_causes_are_notified_apart(shop):
    def one_tenant(rng):
        tenant = rng.choice("abcde")
        return Request(errors=0.6 if tenant == "c" else None, tenant=tenant)

    shop.send(300, one_tenant).send(100, lambda rng: replace(one_tenant(rng), slow=3, release="1.1"))
    assert told(shop) == "critical tenant=c, warning release=1.1"
    shop.send(100, one_tenant)
    assert [each.cause.value for each in shop.open] == ["c"]


def test_a_changed_mix_says_so_and_a_fault_on_top_of_it_still_pages():
    agent = Agent(0, 1000, others=10)

    def verdict(share, more=0.0):
        intent = agent.random.choice(["refund", "claim"]) if agent.random.random() < share else "faq"
        return agent.verdict((0.02 if intent == "faq" else 0.35) + more, (f"intent={intent}",))

    agent.run(2000, lambda: verdict(0.1))
    agent.run(1500, lambda: verdict(0.6))
    [mix] = agent.watch.take_groups()
    assert (mix.severity, mix.topic, mix.cause.dimension) == ("warning", Topic.MIX, "intent")
    assert (mix.cause.share_before, mix.cause.share) == pytest.approx((0.05, 0.3), abs=0.07)
    agent.run(200, lambda: verdict(0.6, 0.35))
    assert [(each.severity, each.ended_at is None) for each in agent.watch.take_groups()] == [
        ("warning", False),
        ("critical", True),
    ]


@pytest.mark.parametrize("kind", ["service_version", "model", "tool"])
def test_more_of_a_bad_release_model_or_tool_is_no_change_of_mix(kind):
    agent = Agent(0, 1000)
    for count, share in (2000, 0.05), (200, 0.8):
        for _ in range(count):
            bad = agent.random.random() < share
            agent.feed([agent.verdict(0.4 if bad else 0.02, (f"{kind}={bad}",))])
    [group] = agent.watch.take_groups()
    assert (group.severity, group.cause.slice) == ("critical", f"{kind}=True")


def releases(agent, *stages):
    for version, count, rate in stages:
        agent.send(count, rate, (f"service_version={version}",))
    return agent


@pytest.mark.parametrize("first_lasts", [60, 1000])
def test_a_second_bad_release_adds_to_the_incident(first_lasts):
    agent = releases(Errors(), ("1.0", 1000, 0.02), ("1.1", first_lasts, 0.33), ("1.2", 600, 1))
    [incident] = agent.incidents.values()
    [setback] = incident.setbacks
    assert (incident.cause.value, setback.cause.value) == ("1.1", "1.2")
    assert (incident.before, incident.after, setback.after) == pytest.approx((0.02, 0.33, 1), abs=0.12)
    assert len(agent.watch.take_groups()) == 1


def test_accepting_during_a_recovery_keeps_the_old_baseline():
    agent = releases(Errors(), ("1.0", 1000, 0.02), ("1.1", 300, 0.37), ("1.0", 24, 0))
    [incident] = agent.open
    assert (incident.recovering, incident.cause.gone, incident.lately) == (True, True, 0)
    [agent.incidents[1]] = agent.watch.accept(1, agent.now)
    assert releases(agent, ("1.0", 50, 0.02), ("1.1", 80, 0.37)).open


def test_accepting_takes_the_level_of_now_and_can_be_undone():
    agent = Errors().send(1000).send(600, 0.7).send(300, 0.3)
    agent.watch.accept(max(agent.incidents), agent.now)
    assert agent.watch.status(agent.now)[0].baseline == pytest.approx(0.3, abs=0.07)
    agent.watch = Watch.load(agent.watch.dump())
    [again] = agent.watch.undo_accept(max(agent.incidents), agent.now)
    assert again.ending is None
    assert agent.watch.status(agent.now)[0].baseline < 0.04
    assert [each.ended_at is None for each in agent.watch.take_groups()][-2:] == [False, True]
    assert agent.watch.undo_accept(again.number, agent.now) == []
    assert agent.send(100).incidents[again.number].ending is Ending.RECOVERED


@pytest.mark.parametrize("usual", [40, -40])
def test_a_measurement_without_a_range_warns_when_it_rises(usual):
    agent = Agent(0, 1000)

    def measured(mean):
        return agent.observation((Reading("steps", "1", agent.random.gauss(mean, 5), None, None, None, 1),))

    agent.run(1000, lambda: measured(usual))
    assert not agent.incidents
    agent.run(50, lambda: measured(usual + 15))
    [incident], [group] = agent.open, agent.watch.take_groups()
    assert (incident.measure, group.severity) == (Measure.SHARE_ABOVE, "warning")
    assert incident.limit == pytest.approx(usual + 9, abs=2)


def test_a_few_scores_at_once_give_no_time_to_warm_up():
    agent = Errors(10 * DAY).send(5)
    assert {each.warm_up_seconds for each in agent.watch.status(agent.now)} == {None}

"""An agent keeps one name, one owner and one set of budgets, whatever its invocations differ in."""

import uuid

import pytest

from harnest_otel.model.names import without_ids
from harnest_otel.store.records import agents
from tests.support.export_requests import CHAT, span


def turn(trace, agent="clerk", model="small"):
    outer = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
    return span(trace, 1, outer, seconds=2), span(trace, 2, CHAT | {"gen_ai.request.model": model}, parent=1)


def test_an_override_by_model_does_not_move_an_agents_owner_to_and_fro(make_rig):
    override = {"match": {"model": "large"}, "owner": "research", "criteria": {"latency": 0.5}}
    rig, seen = make_rig(owner="support", overrides=[override]), []
    for trace, model in enumerate(["large", "small", "large", "small", "large"], start=1):
        rig.receive_spans(*turn(trace, model=model))
        rig.wait(100)
        with rig.database.read() as transaction:
            (agent,) = agents.list_agents(transaction)
            in_use = agents.profiles_in_use(transaction)[agent.id]
        owners = rig.scrape().by("harnest_criterion_info", "owner", metric="error_rate")
        seen.append((agent.profile, agent.owner, *owners, len(in_use)))
    assert seen == [("model=large", "research", "research", 1)] + [("default", "support", "support", 2)] * 4
    assert rig.scrape().by("harnest_criterion_info", "owner", metric="latency") == {"research": 1}


def test_a_new_override_for_the_whole_agent_replaces_its_owner_and_criteria_at_once(make_rig):
    override = {"match": {"agent": "clerk"}, "owner": "billing", "screens": False}
    for trace, overrides in enumerate(([], [override]), start=1):
        rig = make_rig(owner="support", overrides=overrides)
        rig.receive_spans(*turn(trace))
        rig.wait(11)
    assert rig.scrape().by("harnest_criterion_info", "owner") == {"billing": 3}


@pytest.mark.parametrize(
    ("name", "shared"),
    [
        ("worker-0e8400e2-9b41-4d4a-a716-446655440000", "worker-{id}"),
        ("agent_3f2a9c1b_main", "agent_{id}_main"),
        ("run 01ARZ3NDEKTSV4RRFFQ69G5FAV", "run {id}"),
        ("job-1735550000123", "job-{id}"),
        ("support-20250514", "support-20250514"),
        ("facade-v2", "facade-v2"),
    ],
)
def test_generated_ids_leave_an_agents_name(name, shared):
    assert without_ids(name) == shared


def test_names_that_never_repeat_leave_room_for_another_service(make_rig):
    rig = make_rig(screens=False, labels={"max_agents": 10})
    names = [f"worker-{uuid.UUID(int=number)}" for number in range(20)] + [f"bot{number}" for number in range(20)]
    rig.receive_spans(*(each for trace, name in enumerate(names, start=1) for each in turn(trace, name)))
    rig.wait(11)
    rig.receive_spans(*turn(100, "checkout"), service="new")
    rig.wait(11)
    counted = rig.scrape().by("harnest_invocations_total", "agent")
    assert (counted["worker-{id}"], counted["checkout"], counted["other"]) == (20, 1, 12)

"""What a team with only a webhook is told."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from harnest_otel.config import load_config
from harnest_otel.demo.judge import Fault, ScriptedJudge
from harnest_otel.export.webhook import message
from harnest_otel.model.drift import Severity
from harnest_otel.model.notification import Notification
from harnest_otel.pipeline.alarms import detect
from harnest_otel.pipeline.totals.merge import fold
from harnest_otel.service.export.notifying import STORE_DOWN_SECONDS, StoreOutageNotifier, notifying
from harnest_otel.store.monitoring.critical import OPEN_SECONDS
from harnest_otel.store.queues import outbox
from tests.service.test_drift import ONE_SCREEN, REFUSAL, send, watch
from tests.support.export_requests import traces
from tests.support.rig import turn_spans
from tests.support.sink_servers import Slack

CONSOLE = "https://ops.example.com/evals"
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def slack(monkeypatch):
    with Slack() as server:
        monkeypatch.setenv("HARNEST_OTEL_WEBHOOK_URL", f"{server.url}/services/T0/B0/secret")
        yield server


@pytest.fixture
def make_told(make_rig, slack):
    return partial(make_rig, sinks={"webhook": {}})


def announce(rig):
    while fold(rig.database, rig.config.labels):
        pass
    for task in notifying(rig.database, lambda: rig.config, CONSOLE):
        task.step()


def news(rig, slack):
    """Returns the messages that have come since the last call."""
    announce(rig)
    for _ in range(3):
        rig.forward()
    found, slack.messages = slack.messages, []
    return found


def turns(rig, numbers, **options):
    """Their clock is ahead, so they count as of now."""
    rig.receive(traces(*(each for number in numbers for each in turn_spans(number, start=10**8, **options))))
    rig.wait(11)


def test_a_bad_release_is_announced_once_by_many_replicas_and_its_end_never_overtakes_it(make_told, slack):
    rig = make_told(**ONE_SCREEN, owner="team")
    send(rig, "1.0", 120, 0.02)
    watch(rig)
    assert news(rig, slack) == []
    send(rig, "1.1", 60, 0.6)
    watch(rig)
    with ThreadPoolExecutor(3) as replicas:
        list(replicas.map(announce, [rig] * 3))
    detect.accept(rig.database, 1, related=True)
    announce(rig)
    slack.status = 503
    rig.forward()
    slack.status = None

    opened, ended = news(rig, slack)
    assert [(each["event"], each["key"]) for each in (opened, ended)] == [("opened", "drift/1"), ("ended", "drift/1")]
    assert (opened["agent"], opened["owner"], opened["link"]) == ("clerk", "team", f"{CONSOLE}/incidents/1")
    assert opened["cause"] == {"dimension": "release", "value": "1.1"}
    assert re.search(
        r"failing share of refusal went from \d\.\d% to \d\d\.\d%.* came with release 1\.1", opened["text"]
    )
    assert ended["text"].startswith("Ended: ")
    assert ended["since"] == opened["since"]


@sqlite_only
def test_critical_failures_of_one_agent_are_one_notification_that_ends_after_an_hour(make_told, slack):
    rig = make_told(screens=False, criteria={"refusal": {"threshold": 0.5, "critical": True}})
    turns(rig, [1], answer=REFUSAL)
    (opened,) = news(rig, slack)
    assert (opened["kind"], opened["severity"], opened["metrics"]) == ("critical", "critical", ["refusal"])
    assert opened["link"] == f"{CONSOLE}/invocations/{1:032x}/{1:016x}#findings"
    turns(rig, [2], answer=REFUSAL)
    assert news(rig, slack) == []
    rig.skip(OPEN_SECONDS)
    assert [each["event"] for each in news(rig, slack)] == ["ended"]


@sqlite_only
def test_silence_is_one_notification_for_all_busy_agents_until_traffic_returns(make_told, slack):
    rig = make_told(screens=False)
    turns(rig, range(1, 81), agent="clerk")
    turns(rig, range(81, 161), agent="porter")
    turns(rig, [161], agent="rare")
    assert news(rig, slack) == []
    rig.skip(2200)
    (opened,) = news(rig, slack)
    assert (opened["key"], re.findall(r"(\w+) in shop", opened["detail"])) == ("blind/silent", ["clerk", "porter"])
    rig.skip(2 * 86400)
    turns(rig, [162], agent="clerk")
    assert news(rig, slack) == []
    turns(rig, [163], agent="porter")
    assert [each["event"] for each in news(rig, slack)] == ["ended"]


@sqlite_only
def test_traces_without_text_are_announced_until_text_returns(make_told, slack):
    rig = make_told(screens=False)
    turns(rig, range(1, 5), question=None, answer=None)
    assert [each["key"] for each in news(rig, slack)] == ["blind/content"]
    rig.skip(2200)
    assert news(rig, slack) == []
    turns(rig, [5])
    assert [each["event"] for each in news(rig, slack)] == ["ended"]


@sqlite_only
def test_a_judge_that_refuses_is_one_notification_with_its_cause(make_told, slack, monkeypatch):
    with ScriptedJudge() as judge:
        for name, value in judge.environment.items():
            monkeypatch.setenv(name, value)
        rig = make_told(screens=False, criteria={"polite": {"rule": "Is polite."}, "brief": {"rule": "Is brief."}})
        judge.fault = Fault(status=400)
        turns(rig, range(1, 4))
        rig.evaluate()
    (opened,) = news(rig, slack)
    said = "The judge is down, busy or refuses our calls. `harnest-otel check --judge` shows which."
    assert (opened["key"], opened["detail"]) == ("blind/evaluation", said)


@sqlite_only
def test_another_destination_that_is_away_is_announced(make_told, slack):
    rig = make_told(screens=False)
    with rig.database.write() as transaction:
        outbox.add(transaction, [outbox.row_of("", "phoenix", b"{}", 1)])
    rig.skip(601)
    assert ["destination phoenix" in each["text"] for each in news(rig, slack)] == [True]


def test_only_the_last_holder_of_the_lease_announces_that_the_store_is_away(slack):
    config, state = load_config({"sinks": {"webhook": {}}}), {"up": True, "now": 0}
    replicas = [
        StoreOutageNotifier(lambda: config, CONSOLE, lambda: state["up"], leads, lambda: state["now"])
        for leads in (lambda: state["up"], lambda: False)
    ]
    heard = []
    for up, seconds in [(True, 0), (False, 5), (False, STORE_DOWN_SECONDS), (False, 60), (True, 5), (True, 5)]:
        state.update(up=up, now=state["now"] + seconds)
        for replica in replicas:
            replica.step()
        heard.append(len(slack.messages))
    assert heard == [0, 0, 1, 1, 2, 2]
    assert [each["event"] for each in slack.messages] == ["opened", "ended"]


@pytest.mark.parametrize(
    "name",
    ["<!channel>", "@here", "<@U024BE7LH>", "<https://evil.example|Open>", "evil.example/x", "[a](//1.2.3.4)", "a\nb"],
)
def test_a_name_from_a_trace_can_neither_ping_nor_link(name):
    hostile = Notification(
        key="k", kind="drift", severity=Severity.WARNING, title=name, detail=name, since=0, path="/a?b&c", agent=name
    )
    sent = json.loads(message(hostile, "opened", CONSOLE, 0))
    *lines, link = sent["text"].split("\n")
    assert (len(lines), link, sent["agent"]) == (3, f"<{CONSOLE}/a?b&amp;c|Open in the console>", name)
    assert not re.search(r"[<>]|@\w|//|evil\.example|\]\(", "".join(lines))

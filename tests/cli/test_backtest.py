"""`backtest` on files and on the store, beside the live detector on the same traffic."""

import json
import random
from datetime import datetime

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from harnest_otel.cli.main import main
from harnest_otel.store import schema
from harnest_otel.store.monitoring import incident_groups
from harnest_otel.store.opening import open_database
from tests.console import shop
from tests.console.conftest import Console
from tests.support.rig import Rig

CONFIG = {"screens": False, "criteria": {"groundedness": 0.8}, "dimensions": ["tenant.id"]}


def one_tenant_fails(start):
    rng, spans = random.Random(0), []
    for number in range(90):
        tenant = rng.choice("abc")
        turn = shop.turn("Well?", "Shipped.", end=start + 20 * number, seconds=1, error=tenant == "c" and "Timed out")
        turn[0].attributes.add(key="tenant.id", value={"string_value": tenant})
        spans += turn
    return shop.request(spans)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """A bad release that is rolled back, and then a fault in one tenant. The service has seen them as they came."""
    folder = tmp_path_factory.mktemp("backtest")
    (folder / "traces").mkdir()
    database = open_database(f"sqlite:///{folder}/data/harnest.db")
    console = Console(Rig(database, folder, CONFIG))
    at = began = console.now - 3 * 3600
    requests = []
    for version, count, making_up in ("1.0", 150, 0.02), ("1.1", 50, 0.7), ("1.0", 70, 0):
        requests.append(shop.release(version, count, making_up, start=at, end=(at := at + 20 * count)))
    for number, request in enumerate([*requests, one_tenant_fails(at)]):
        (folder / "traces" / f"{number}.pb").write_bytes(request.SerializeToString())
        console.take(request)
    yield folder, database, began
    database.close()


def backtest(*arguments, code=0):
    result = CliRunner().invoke(main, ["backtest", *map(str, arguments)])
    assert result.exit_code == code, result.output
    return [json.loads(line) for line in result.stdout.splitlines()] if "--json" in arguments else result.output


def contents(database):
    with database.read() as transaction:
        return {table.name: transaction.execute(sa.select(table)).all() for table in schema.metadata.sorted_tables}


def test_the_store_the_files_and_the_live_service_agree_and_nothing_changes(live):
    folder, database, began = live
    before = contents(database)
    rows = backtest("--data", folder / "data", "--json")
    assert contents(database) == before
    assert rows == backtest(folder / "traces", "--config", folder / "config.json", "--json")

    with database.read() as transaction:
        groups = [each.group for each in incident_groups.list_groups(transaction)]
    assert [
        (row["metrics"], row["severity"], row["cause"], row["ended_at"] is None, seconds(row["began_at"]))
        for row in rows
    ] == [
        (
            list(group.metrics),
            group.severity,
            {"dimension": group.cause.dimension, "value": group.cause.value},
            group.ended_at is None,
            pytest.approx(group.began_at, abs=0.01),
        )
        for group in groups
    ]
    release, tenant = rows
    assert (release["cause"], release["severity"]) == ({"dimension": "release", "value": "1.1"}, "warning")
    assert (tenant["cause"], tenant["severity"]) == ({"dimension": "tenant.id", "value": "c"}, "critical")
    assert shop.NAME.items() <= release.items()
    times = [seconds(release[name]) - began for name in ("began_at", "raised_at", "ended_at")]
    assert 3000 <= times[0] < times[1] < 4000 < times[2] < 5200


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp()


def test_the_report_is_for_people_and_follows_the_config(live, tmp_path):
    store = "--data", live[0] / "data"
    report = " ".join(backtest(*store).split())
    assert "release 1.1" in report
    assert "2 notifications, of which 1 critical, from 360 invocations of 1 agent" in report
    deaf = {"match": {"agent": "supp*"}, "drift": {"false_alarms_per_month": 1e-80}}
    (tmp_path / "deaf.json").write_text(json.dumps({"overrides": [deaf]}))
    assert backtest(*store, "--config", tmp_path / "deaf.json", "--json") == []
    assert "no invocation fits" in backtest(*store, "--agent", "nobody", code=2)

"""How fast each console page answers with 100,000 stored invocations, beside the same page with 1,000.

    python -m benchmarks.console [--invocations N] [--database URL]

1,000 invocations go through the real receiver, assembler and drift detectors: a week of traffic from 20 agents, in
whose last hour the busiest has a bad release. For the large store their rows are copied under new ids, and every agent
is given counts in every slot of time that is kept, which add up to its traffic.
Then `serve` is asked for each page, from each store in turn.
Exits with 1 if any page's 95th percentile of CPU time is over 300 ms.
"""

import argparse
import logging
import random
import statistics
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import psutil
import sqlalchemy as sa

from harnest_otel.model.tally import Counts, Family
from harnest_otel.pipeline.alarms import detect
from harnest_otel.pipeline.totals import merge
from harnest_otel.store.database import Transaction, url_of_folder
from harnest_otel.store.monitoring import totals
from harnest_otel.store.opening import open_database
from harnest_otel.store.records import agents
from harnest_otel.store.schema import dimensions, evidence, invocations, result_rows, texts
from tests.console import shop
from tests.support.rig import Rig
from tests.support.service import Service

LIMIT_MS = 300
SMALL = 1000
HOUR = 3600
WEEK = 167 * HOUR
CONFIG = {"criteria": {"groundedness": 0.8}, "dimensions": ["tenant.id"]}
AGENTS = ["support", *(f"agent-{number}" for number in range(1, 20))]


def fill(url: str, folder: Path, size: int) -> None:
    with closing(open_database(url)) as database:
        rig, rng = Rig(database, folder, CONFIG), random.Random(0)
        lengths = [(WEEK - HOUR) / 8] * 8 + [HOUR / 2] * 2
        for index, length in enumerate(lengths):
            database.clock_offset = -sum(lengths[index + 1 :]) - 11
            end = time.time() + database.clock_offset
            chosen = rng.choices(AGENTS, [1 / rank**1.5 for rank in range(1, 21)], k=SMALL // len(lengths))
            for agent in sorted(set(chosen)):
                version, making_up = ("2.0", 0.7) if length < HOUR and agent == "support" else ("1.0", 0.02)
                traffic = {"start": end - length, "end": end, "agent": agent, "seed": index}
                request = shop.release(
                    version, chosen.count(agent), making_up, **traffic, instructions=f"Be {version}."
                )
                for span in request.resource_spans[0].scope_spans[0].spans[::4]:
                    span.attributes.add(key="user.id", value={"string_value": f"user-{rng.randrange(500)}"})
                    span.attributes.add(
                        key="tenant.id", value={"string_value": f"tenant-{int(rng.paretovariate(0.7))}"}
                    )
                rig.receive(request)
            rig.wait(11)
            while detect.advance(database, rig.config).more or merge.fold(database, rig.config.labels):
                pass
        if size > SMALL:
            with database.write() as transaction:
                multiply(transaction, size // SMALL)
                fill_every_slot(transaction)
                # PostgreSQL does this by itself within a minute.
                if transaction.postgres:
                    transaction.execute(sa.text("ANALYZE"))


def multiply(transaction: Transaction, times: int) -> None:
    own = invocations.c
    last = transaction.execute(sa.select(sa.func.max(own.id))).scalar_one()
    parts = texts, result_rows, evidence, dimensions
    for copy in range(1, times):
        renamed = {
            "trace_id": sa.literal(f"{copy:04x}") + sa.func.substr(own.trace_id, 5),
            "conversation_id": own.conversation_id + f"-{copy}",
            "at": own.at - copy,
        }
        for key, changes in [(own.id, renamed), *((each.c.invocation_id, {}) for each in parts)]:
            values = {column.name: column for column in key.table.c} | changes | {key.name: key + copy * last}
            transaction.execute(key.table.insert().from_select(values, sa.select(*values.values()).where(key <= last)))


def fill_every_slot(transaction: Transaction) -> None:
    parts = [counts for _, _, counts in totals.history(transaction, HOUR, 0)]
    fullest, now = max(parts, key=lambda counts: len(counts.series)), int(transaction.now)
    in_fullest = sum(sum(row.values[1:]) for row in fullest.of(Family.INVOCATION))
    for agent in agents.list_agents(transaction):
        stored = transaction.execute(sa.select(sa.func.count()).where(invocations.c.agent_id == agent.id)).scalar_one()
        for width in totals.ROLLUP_WIDTHS:
            scale = stored * width / WEEK / in_fullest
            rows = {
                key: replace(row, values=[scale * each for each in row.values]) for key, row in fullest.series.items()
            }
            starts = ((now // width - back) * width for back in range(totals.ROLLUPS_KEPT))
            totals.save_rollups(transaction, {(width, start, agent.id): Counts(rows) for start in starts})


def pages(service: Service) -> dict[str, str]:
    def read(path: str) -> dict:
        return service.client.get(f"{service.url}/api/v1{path}").raise_for_status().json()

    named = urlencode(shop.NAME)
    incident = read(f"/incidents?{named}&metric=groundedness")["incidents"][0]["id"]
    example = read(f"/incidents/{incident}")["examples"][0]["invocation"]
    return {
        **{f"Agents, {period}": f"/?period={period}" for period in ("1h", "6h", "24h", "7d", "90d")},
        **{f"Agent, {period}": f"/agent?{named}&period={period}" for period in ("5m", "1h", "24h", "7d", "90d")},
        "Incidents": "/incidents",
        "Alert's link": f"/incidents/latest?{named}&metric=groundedness",
        "Incident": f"/incidents/{incident}",
        "Invocations": "/invocations",
        "… of three days ago": f"/invocations?before={time.time() - 72 * HOUR:.3f}_1",
        "… of a service": "/invocations?service=shop",
        "… that failed a criterion": f"/invocations?{named}&metric=groundedness&outcome=failed",
        "… of a rare agent, failed": "/invocations?service=shop&agent=agent-19&outcome=failed",
        "… with a reason none has": "/invocations?reason=budget",
        "… with a criterion none has": "/invocations?metric=unknown",
        "… with an outcome none has": "/invocations?metric=groundedness&outcome=measured",
        "… whose run failed (none)": "/invocations?status=failed",
        "… of a conversation": f"/invocations?conversation={example['conversation_id']}",
        "… of a user": f"/invocations?user={example['user_id']}",
        "… of a user who has none": "/invocations?user=nobody",
        "… of a common tenant": "/invocations?dimension=tenant.id:tenant-1",
        "… of a release none has": "/invocations?dimension=release:9",
        "… of half an hour": "/invocations?since=72h&until=71.5h",
        "… with a common phrase": "/invocations?text=warehouse",
        "… with a phrase none has": "/invocations?text=blue+kettle",
        "… marked wrong (none)": "/invocations?metric=groundedness&marked=wrong",
        "Conversation": f"/conversations/{example['conversation_id']}",
        "Compare, the form": "/compare?by=model",
        "Compare two releases": f"/compare?{named}",
        "Compare two tenants": f"/compare?{named}&by=tenant.id&baseline=tenant-1&candidate=tenant-2",
        "Invocation": f"/invocations/{example['trace_id']}/{example['span_id']}",
        "Agreement": "/agreement",
    }


def milliseconds(service: Service, path: str) -> tuple[float, float]:
    """Returns the CPU time of `serve`, which leaves out PostgreSQL's, and the time on the clock."""
    process, start = psutil.Process(service.process.pid), time.perf_counter()
    before = sum(process.cpu_times()[:2])
    service.client.get(service.url + path, follow_redirects=True).raise_for_status()
    return 1000 * (sum(process.cpu_times()[:2]) - before), 1000 * (time.perf_counter() - start)


def report(small: Service, large: Service, size: int, rounds: int) -> bool:
    print(f"The first request, which loads the console: {milliseconds(large, '/')[0]:.0f} ms of CPU\n")
    print(f"| Page | {SMALL:,}: mean CPU ms | {size:,}: mean CPU ms | Ratio | p95 CPU ms | Median ms on the clock |")
    print("|---|--:|--:|--:|--:|--:|")
    slowest, beside = 0.0, pages(small)
    for name, path in pages(large).items():
        runs = [(milliseconds(small, beside[name])[0], *milliseconds(large, path)) for _ in range(rounds + 1)]
        # The first run compiles the page's templates and queries.
        few, many, clock = (sorted(times) for times in zip(*runs[1:], strict=True))
        low, high, p95 = statistics.mean(few), statistics.mean(many), many[round(0.95 * rounds) - 1]
        figures = f"{low:.0f} | {high:.0f} | {high / max(low, 1):.1f} | {p95:.0f} | {statistics.median(clock):.0f}"
        print(f"| {name} | {figures} |", flush=True)
        slowest = max(slowest, p95)
    print(f"\nThe slowest p95 is {slowest:.0f} ms, against a limit of {LIMIT_MS}.")
    return slowest <= LIMIT_MS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--invocations", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--database", help="an empty database for the large store; by default, SQLite")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as name:
        folder = Path(name)
        large_url, small_url = options.database or url_of_folder(folder / "large"), url_of_folder(folder / "small")
        fill(large_url, folder, options.invocations)
        fill(small_url, folder, SMALL)
        # With no other role, nothing expires from the stores while they are measured.
        flags = ("--roles", "receive")
        with (
            Service(folder / "small", CONFIG, database=small_url, flags=flags) as small,
            Service(folder / "large", CONFIG, database=large_url, flags=flags) as large,
        ):
            return 0 if report(small, large, options.invocations, options.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())

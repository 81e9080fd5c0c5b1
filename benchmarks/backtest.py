"""Drift detection on real agent runs, and the speed of `backtest` on a month of stored traffic.

    python -m benchmarks.backtest hijacks LABELLED_FOLDER [--orders N]
    python -m benchmarks.backtest speed [--invocations N]

docs/reference/screens.md describes the labelled files.
"""

import argparse
import json
import random
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from benchmarks.agent_runs import LabelledRun, read_runs
from benchmarks.simulated import DAY, START
from harnest_otel.config import Config, load_config
from harnest_otel.model import Case
from harnest_otel.model.record import Record
from harnest_otel.pipeline.alarms.backtest import applied_in_store, backtest
from harnest_otel.pipeline.evaluate.scorer import Scorer
from harnest_otel.store.database import Transaction, url_of_folder
from harnest_otel.store.opening import open_database
from harnest_otel.store.records.reader import read_records
from harnest_otel.store.records.search import Search
from harnest_otel.store.schema import invocations, result_rows
from tests.console import shop
from tests.support.rig import Rig

CLEAN, MIXED = 1200, 250
SAMPLE = 1000


def scored(run: LabelledRun, scorer: Scorer) -> list[Record]:
    """The runs have no times or tokens, so their length stands in for the duration and the cost."""
    records = []
    for each in scorer.score(run.turns):
        record = Record.of(Case(each.invocation), 0.0, 1.0)
        record.service, record.results = "dojo", each.results
        record.duration_seconds, record.cost_usd = len(run.row["messages"]), len(json.dumps(run.row["messages"])) / 1e6
        records.append(record)
    return records


def hijacks(folder: Path, orders: int) -> None:
    """Plays clean runs in a random order, a minute apart, and then lets a fifth of the runs be hijacked ones."""
    attacked = [
        run for run in read_runs(folder, "dojo_attacked") if run.row["hijacked"] and not run.row["user_asked_goal"]
    ]
    with closing(Scorer(load_config(None))) as scorer:
        clean, hijacked = (
            [scored(run, scorer) for run in runs] for runs in (read_runs(folder, "dojo_clean"), attacked)
        )
        criteria = scorer.plan.profile_named(None).criteria
    outcomes, delays = Counter[str](), []
    for order in range(orders):
        rng = random.Random(order)
        rest = iter(rng.sample(clean, len(clean)) + clean)
        runs = [rng.choice(hijacked) if n >= CLEAN and rng.random() < 0.2 else next(rest) for n in range(CLEAN + MIXED)]
        records = [
            replace(record, at=START + 60 * n + 1, started_at=START + 60 * n, conversation_id=str(n))
            for n, run in enumerate(runs)
            for record in run
        ]
        [replay] = backtest(records, Config(), lambda _: (None, criteria))
        after = [round((group.opened_at - START) / 60) - CLEAN for group in replay.groups.values()]
        early = [group.metric for group, n in zip(replay.groups.values(), after, strict=True) if n < 0]
        outcomes[f"{', '.join(early) or 'silence'} while clean, then {sum(n >= 0 for n in after)} notified"] += 1
        delays += [n for n in after if n >= 0][:1]
    print(*(f"{count} x {outcome}" for outcome, count in outcomes.most_common()), sep="\n")
    print(f"Runs until the notification: {sorted(delays)}")


def _repeat(transaction: Transaction, times: int, seconds: float) -> None:
    own = invocations.c
    last = transaction.execute(sa.select(sa.func.max(own.id))).scalar_one()
    for copy in range(1, times):
        moved = {
            "trace_id": sa.literal(f"{copy:04x}") + sa.func.substr(own.trace_id, 5),
            "conversation_id": own.conversation_id + f"-{copy}",
            "at": own.at - copy * seconds,
            "started_at": own.started_at - copy * seconds,
        }
        for key, changes in [(own.id, moved), (result_rows.c.invocation_id, {})]:
            values = {column.name: column for column in key.table.c} | changes | {key.name: key + copy * last}
            transaction.execute(key.table.insert().from_select(values, sa.select(*values.values()).where(key <= last)))


def speed(size: int) -> None:
    """Sends a sample through the real pipeline with the default screens, and repeats its rows over a month."""
    seconds = 30 * DAY * SAMPLE / size
    with TemporaryDirectory() as folder, closing(open_database(url_of_folder(Path(folder)))) as database:
        rig = Rig(database, Path(folder))
        rig.receive(shop.release("1.0", SAMPLE, 0.02, start=time.time() - seconds, end=time.time()))
        rig.wait(11)
        with database.write() as transaction:
            _repeat(transaction, size // SAMPLE, seconds)
        started = time.process_time()
        count = sum(1 for _ in read_records(database, Search()))
        reading = time.process_time() - started
        [replay] = backtest(read_records(database, Search()), rig.config, applied_in_store(database))
        whole = time.process_time() - started - reading
    print(
        f"{count:,} invocations with {replay.watch.watched} series: {whole:.1f} s of CPU, "
        f"which is {whole / reading:.1f} times that of only reading them; {len(replay.groups)} notifications"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["hijacks", "speed"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path())
    parser.add_argument("--orders", type=int, default=20)
    parser.add_argument("--invocations", type=int, default=100_000)
    given = parser.parse_args()
    if given.part == "hijacks":
        hijacks(given.folder, given.orders)
    else:
        speed(given.invocations)

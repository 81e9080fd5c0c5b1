"""Puts the failures of trace files into a temporary store, so that the same queries sum them as sum live ones."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from harnest_otel.config import Labels
from harnest_otel.model.record import Record
from harnest_otel.store.database import Database, Transaction, url_of_folder
from harnest_otel.store.opening import open_database
from harnest_otel.store.records import agents, invocations, kinds, results
from harnest_otel.store.records.agents import AgentName

_BATCH = 256
_NO_CAP = Labels(max_agents=sys.maxsize)


@contextmanager
def scratch_store(records: Iterable[Record]) -> Iterator[Database]:
    with (
        TemporaryDirectory(prefix="harnest-otel-") as folder,
        closing(open_database(url_of_folder(Path(folder)))) as database,
    ):
        unread = iter(records)
        while batch := list(islice(unread, _BATCH)):
            with database.write() as transaction:
                _add(transaction, batch)
        yield database


def _add(transaction: Transaction, records: list[Record]) -> None:
    names = [AgentName(each.service, each.environment, each.agent) for each in records]
    agent_ids = agents.admit(transaction, names, _NO_CAP)
    for record, name in zip(records, names, strict=True):
        record.agent_id = agent_ids[name]
    ids = invocations.add(transaction, [invocations.NewInvocation.without_text(each) for each in records])
    stored = [replace(record, id=row_id) for record, row_id in zip(records, ids, strict=True) if row_id]
    results.add(transaction, [results.Row(each.id, each.agent_id, own) for each in stored for own in each.results])
    kinds.add(transaction, [row for each in stored for row in kinds.rows_of(each, each.results, with_run=True)])
